mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  region        = "eu-west-1"
  domain        = "mcp.example.com"
  allowed_cidrs = ["203.0.113.0/24"]
  release       = "r1"
  tls           = "files"
}

run "defaults_are_secure" {
  assert {
    condition = toset([
      for rule in aws_vpc_security_group_ingress_rule.public : "${rule.from_port}-${rule.to_port} ${rule.cidr_ipv4}"
    ]) == toset(["80-80 203.0.113.0/24", "443-443 203.0.113.0/24"])
    error_message = "More is open than 80 and 443 to the given CIDRs."
  }
  assert {
    condition = (
      aws_instance.vm.metadata_options[0].http_tokens == "required" &&
      aws_instance.vm.metadata_options[0].http_put_response_hop_limit == 1
    )
    error_message = "A container could reach the VM's credentials."
  }
  assert {
    condition     = aws_instance.vm.root_block_device[0].encrypted && aws_ebs_volume.data.encrypted
    error_message = "A disk is not encrypted."
  }
  assert {
    condition     = aws_ebs_volume.data.final_snapshot && aws_volume_attachment.data.stop_instance_before_detaching
    error_message = "Data could be lost when the VM or the volume goes."
  }
  assert {
    condition = toset(flatten([
      for statement in module.identity["all"].statements : statement.Action if contains(statement.Resource, "*")
      ])) == toset([
      "ecr:GetAuthorizationToken",
      "ssm:UpdateInstanceInformation",
      "ssmmessages:CreateControlChannel",
      "ssmmessages:CreateDataChannel",
      "ssmmessages:OpenControlChannel",
      "ssmmessages:OpenDataChannel",
    ])
    error_message = "The role may do more to any resource than log in to ECR and carry an SSM session."
  }
  assert {
    condition = toset(flatten([
      for statement in module.identity["all"].statements : statement.Action if !contains(statement.Resource, "*")
    ])) == toset(["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer", "ssm:GetParametersByPath"])
    error_message = "The role may do more than pull its images and read its parameters."
  }
  assert {
    condition = alltrue([
      for parameter in [aws_ssm_parameter.operator_key, aws_ssm_parameter.grafana_password] :
      parameter.type == "SecureString" && parameter.value_wo_version != null
    ])
    error_message = "A generated secret is not encrypted, or not write-only."
  }
  assert {
    condition     = aws_ecr_repository.this.image_tag_mutability == "IMMUTABLE"
    error_message = "A release could be overwritten."
  }
}

run "acme_opens_port_80_alone" {
  command = plan

  variables {
    tls                   = "acme"
    open_port_80_for_acme = true
  }

  assert {
    condition = toset([
      for rule in aws_vpc_security_group_ingress_rule.public : "${rule.to_port} ${rule.cidr_ipv4}"
    ]) == toset(["80 0.0.0.0/0", "443 203.0.113.0/24"])
    error_message = "Port 443 must stay with the given CIDRs."
  }
}

run "acme_behind_a_closed_port_is_refused" {
  command = plan

  variables {
    tls = "acme"
  }

  expect_failures = [var.open_port_80_for_acme]
}

run "the_zone_can_be_chosen" {
  command = plan

  variables {
    zones = ["eu-west-1c"]
  }

  assert {
    condition     = aws_ebs_volume.data.availability_zone == "eu-west-1c"
    error_message = "The data volume is not in the chosen zone."
  }
}

run "bad_inputs_are_refused" {
  command = plan

  variables {
    allowed_cidrs = ["203.0.113.7/24"]
    instance_type = "m7g.large"
    config_file   = "missing.json"
    zones         = ["us-east-1a"]
  }

  expect_failures = [var.allowed_cidrs, var.instance_type, var.config_file, var.zones]
}
