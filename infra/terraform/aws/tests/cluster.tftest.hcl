mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  name                   = "moorage"
  vpc_id                 = "vpc-1"
  subnet_ids             = ["subnet-1", "subnet-2"]
  node_security_group_id = "sg-nodes"
  certificate_arn        = "arn:aws:acm:eu-west-1:123456789012:certificate/1"
}

run "the_parts_fit_together" {
  variables {
    region               = "eu-west-1"
    domain               = "mcp.example.com"
    allowed_cidrs        = ["203.0.113.0/24"]
    release              = "r1"
    size                 = "cluster"
    call_timeout_seconds = 1000
  }

  assert {
    condition     = module.balancer[0].idle_timeout == 1060 && module.nodes[0].leaving_seconds == 1150
    error_message = "The balancer or the lifecycle hook does not follow call_timeout_seconds."
  }
  assert {
    condition = alltrue([
      for rule in aws_vpc_security_group_ingress_rule.public :
      rule.security_group_id == module.balancer[0].security_group_id && rule.cidr_ipv4 == "203.0.113.0/24"
    ])
    error_message = "Something other than the balancer is open, or to more than the given CIDRs."
  }
  assert {
    condition     = length(aws_eip.vm) == 0 && contains(module.network.private_subnet_ids, aws_network_interface.vm.subnet_id)
    error_message = "The operations VM is public."
  }
  assert {
    condition = {
      for role, identity in module.identity : role => join(" ", flatten([
        for statement in identity.statements : [for arn in statement.Resource : regexall("parameter(/.*)/\\*$", arn)]
      ]))
      } == {
      node       = "/moorage/keys /moorage/operator /moorage/secrets /moorage/store"
      operations = "/moorage/dashboards /moorage/operator"
    }
    error_message = "A role can read parameters that it has no need of."
  }
  assert {
    condition = (
      aws_vpc_security_group_ingress_rule.between_vms["readiness"].security_group_id == module.identity["node"].security_group_id &&
      aws_vpc_security_group_ingress_rule.between_vms["readiness"].referenced_security_group_id == module.identity["node"].security_group_id &&
      contains(flatten(module.identity["node"].statements[*].Action), "ec2:DescribeInstances")
    )
    error_message = "A new node could not ask the others what they serve."
  }
  assert {
    condition     = length(module.store) == 1
    error_message = "A cluster has no store by default."
  }
}

run "the_balancer_waits_and_is_not_sticky" {
  module {
    source = "../modules/aws-balancer"
  }

  variables {
    node_port       = 8080
    timeout_seconds = 1060
  }

  assert {
    condition     = aws_lb.this.idle_timeout == 1060 && aws_lb_target_group.this.deregistration_delay == "1060"
    error_message = "The balancer would cut a long call."
  }
  assert {
    condition     = !aws_lb_target_group.this.stickiness[0].enabled && aws_lb_target_group.this.health_check[0].path == "/ready"
    error_message = "The balancer must send any request to any node that is ready."
  }
  assert {
    condition = (
      strcontains(aws_lb_listener.https.ssl_policy, "TLS13-1-2") &&
      aws_lb_listener.http.default_action[0].redirect[0].protocol == "HTTPS"
    )
    error_message = "A call could travel with no TLS, or with an old one."
  }
}

run "nodes_are_hardened_and_roll_back" {
  module {
    source = "../modules/aws-nodes"
  }

  variables {
    target_group_arn  = run.the_balancer_waits_and_is_not_sticky.target_group_arn
    security_group_id = "sg-nodes"
    instance_profile  = "node"
    machine           = { ami = "ami-1", type = "t3.medium", disk_gb = 30 }
    user_data_base64  = "IyEK"
    size              = { min = 2, max = 6 }
    leaving           = { hook = "drain", seconds = 1150 }
  }

  assert {
    condition = (
      aws_launch_template.this.metadata_options[0].http_tokens == "required" &&
      aws_launch_template.this.metadata_options[0].http_put_response_hop_limit == 1
    )
    error_message = "A container could reach the node's credentials."
  }
  assert {
    condition     = aws_launch_template.this.block_device_mappings[0].ebs[0].encrypted == "true"
    error_message = "A node's disk is not encrypted."
  }
  assert {
    condition     = aws_launch_template.this.key_name == null
    error_message = "A node has an SSH key."
  }
  assert {
    condition = (
      output.refresh.Preferences.AutoRollback &&
      output.refresh.DesiredConfiguration.LaunchTemplate.Version == "7" &&
      aws_autoscaling_group.this.launch_template[0].version == "7" &&
      aws_autoscaling_group.this.health_check_type == "ELB"
    )
    error_message = "A release that never becomes ready would not be rolled back."
  }
  assert {
    condition = (
      output.refresh.Preferences.MinHealthyPercentage == 100 &&
      aws_autoscaling_group.this.default_instance_warmup > aws_autoscaling_group.this.health_check_grace_period
    )
    error_message = "A node could go before its successor is healthy."
  }
}

run "the_store_is_encrypted_and_private" {
  module {
    source = "../modules/aws-store"
  }

  variables {
    node_type        = "cache.t4g.small"
    parameter_folder = "/moorage/store"
    password_version = 3
  }

  assert {
    condition = (
      aws_elasticache_replication_group.this.at_rest_encryption_enabled == "true" &&
      aws_elasticache_replication_group.this.transit_encryption_enabled
    )
    error_message = "The store is not encrypted."
  }
  assert {
    condition     = aws_elasticache_replication_group.this.multi_az_enabled
    error_message = "The store would go down with one zone."
  }
  assert {
    condition = (
      aws_vpc_security_group_ingress_rule.from_nodes.referenced_security_group_id == "sg-nodes" &&
      aws_elasticache_replication_group.this.user_group_ids == toset([aws_elasticache_user_group.this.user_group_id])
    )
    error_message = "More than the nodes, with their password, can use the store."
  }
  assert {
    condition = (
      aws_elasticache_replication_group.this.auth_token == null && aws_elasticache_user.this.passwords == null &&
      aws_elasticache_user.this.passwords_wo_version == 3 && aws_ssm_parameter.password.value_wo_version == 3
    )
    error_message = "The password is in the state, or is not written to both places at once."
  }
}
