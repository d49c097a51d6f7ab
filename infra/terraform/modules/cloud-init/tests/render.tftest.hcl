variables {
  repository = "registry.example.com/moorage"
  release    = "r1"
  domain     = "mcp.example.com"
  scripts    = { secrets = "cp /srv/secrets/* ." }
}

run "one_input_sets_every_timeout" {
  variables {
    role                 = "node"
    call_timeout_seconds = 1000
  }

  assert {
    condition     = strcontains(local.texts["/opt/moorage/settings.sh"], "MOORAGE_CALL_TIMEOUT_SECONDS='1000'")
    error_message = "The stack does not get the timeout."
  }
  assert {
    condition     = output.timeouts.balancer > 1030
    error_message = "The balancer does not outlast nginx."
  }
  assert {
    condition     = regex("keepalive_timeout (\\d+)s", local.texts["/opt/moorage/balancer.conf"])[0] > output.timeouts.balancer
    error_message = "nginx would close idle connections under the balancer."
  }
  assert {
    condition     = regex("TimeoutStopSec=(\\d+)", local.texts["/etc/systemd/system/moorage.service"])[0] > 1030
    error_message = "systemd does not outlast Docker."
  }
  assert {
    condition     = output.timeouts.leaving > output.timeouts.systemd_stop + 30
    error_message = "The provider does not outlast systemd, plus the time that a node takes to notice."
  }
}

run "logs_are_rotated" {
  assert {
    condition     = jsondecode(local.texts["/etc/docker/daemon.json"]).log-opts.max-size == "10m"
    error_message = "A container's log has no limit."
  }
}

run "a_config_may_refer_to_a_secret" {
  variables {
    config = "{\"headers\": {\"Authorization\": \"Bearer $${TOKEN}\"}}"
  }

  assert {
    condition     = local.texts["/opt/moorage/config/servers.json"] == var.config
    error_message = "The config was changed on its way."
  }
}

run "secrets_are_kept_out_of_user_data" {
  command = plan

  variables {
    config    = "{\"env\": {\"GITHUB_TOKEN\": \"abc\"}}"
    settings  = { MOORAGE_STORE_URL = "valkeys://:abc@store" }
    workspace = { url = "https://user:abc@git.example.com/project" }
  }

  expect_failures = [var.config, var.settings, var.workspace]
}

run "auth_cannot_be_switched_off" {
  command = plan

  variables {
    settings = { MOORAGE_AUTH = "off" }
  }

  expect_failures = [var.settings]
}

run "bad_inputs_are_refused" {
  command = plan

  variables {
    domain               = "https://mcp.example.com"
    call_timeout_seconds = 1.5
    release              = "a b"
    tls                  = "off"
  }

  expect_failures = [var.domain, var.call_timeout_seconds, var.release, var.tls]
}

run "user_data_over_the_limit_is_refused" {
  command = plan

  variables {
    config = jsonencode([for number in range(500) : sha256(tostring(number))])
  }

  expect_failures = [output.user_data_base64]
}
