locals {
  # A node goes only after its successor is healthy.
  launch_first = { MinHealthyPercentage = 100, MaxHealthyPercentage = 200 }
}

resource "aws_launch_template" "this" {
  name_prefix            = "${var.name}-"
  image_id               = var.machine.ami
  instance_type          = var.machine.type
  user_data              = var.user_data_base64
  vpc_security_group_ids = [var.security_group_id]

  iam_instance_profile {
    name = var.instance_profile
  }

  # A container is a second hop away, so a hosted server cannot get the VM's credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    # Ubuntu's root device.
    device_name = "/dev/sda1"

    ebs {
      encrypted             = true
      volume_type           = "gp3"
      volume_size           = var.machine.disk_gb
      delete_on_termination = true
    }
  }
}

resource "aws_autoscaling_group" "this" {
  name                = var.name
  min_size            = var.size.min
  max_size            = var.size.max
  vpc_zone_identifier = var.subnet_ids
  target_group_arns   = [var.target_group_arn]

  # By /ready, so that a release that never becomes ready is rolled back.
  health_check_type = "ELB"
  # A new node installs Docker and pulls the images. It counts as healthy until the grace period is over, so a
  # refresh must wait longer than that before it removes an old one.
  health_check_grace_period = 420
  default_instance_warmup   = 480

  launch_template {
    id = aws_launch_template.this.id
    # By number, because a refresh cannot roll back from "$Latest".
    version = aws_launch_template.this.latest_version
  }

  instance_maintenance_policy {
    min_healthy_percentage = local.launch_first.MinHealthyPercentage
    max_healthy_percentage = local.launch_first.MaxHealthyPercentage
  }

  tag {
    key                 = "Name"
    value               = "${var.name}-node"
    propagate_at_launch = true
  }

  # Deleting the group waits for every drain.
  timeouts {
    delete = "${2 * var.leaving.seconds + 600}s"
  }

  lifecycle {
    # Only a refresh that succeeds may move the group to a new version: see the output `refresh`. The provider's own
    # instance_refresh moves it first, which leaves nothing to roll back to.
    ignore_changes = [launch_template]
  }
}

resource "aws_autoscaling_lifecycle_hook" "drain" {
  name                   = var.leaving.hook
  autoscaling_group_name = aws_autoscaling_group.this.name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = var.leaving.seconds
  default_result         = "CONTINUE"
}

resource "aws_autoscaling_policy" "cpu" {
  name                   = "cpu"
  autoscaling_group_name = aws_autoscaling_group.this.name
  policy_type            = "TargetTrackingScaling"

  target_tracking_configuration {
    # Half, so that one zone can carry the load of both.
    target_value = 50

    predefined_metric_specification {
      predefined_metric_type = "ASGAverageCPUUtilization"
    }
  }
}
