# The VM that keeps data: the whole stack in the single size, the dashboards in a cluster.
# Its addresses and its data volume belong to other resources, so they outlive it.

locals {
  vm_role = local.cluster ? "operations" : "all"
}

resource "aws_network_interface" "vm" {
  subnet_id       = (local.cluster ? module.network.private_subnet_ids : module.network.public_subnet_ids)[0]
  security_groups = [module.identity[local.vm_role].security_group_id]
}

resource "aws_eip" "vm" {
  count             = local.cluster ? 0 : 1
  domain            = "vpc"
  network_interface = aws_network_interface.vm.id
}

resource "aws_ebs_volume" "data" {
  availability_zone = local.zones[0]
  type              = "gp3"
  size              = var.disk_gb.data
  encrypted         = true
  final_snapshot    = true
  tags              = { Name = "${var.name}-data" }

  # For the snapshot.
  timeouts {
    delete = "60m"
  }
}

resource "aws_instance" "vm" {
  ami                         = local.ami
  instance_type               = var.instance_type
  iam_instance_profile        = module.identity[local.vm_role].instance_profile
  user_data_base64            = module.cloud_init[local.vm_role].user_data_base64
  user_data_replace_on_change = true
  tags                        = { Name = "${var.name}-${local.vm_role}" }

  primary_network_interface {
    network_interface_id = aws_network_interface.vm.id
  }

  # A container is a second hop away, so a hosted server cannot get the VM's credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    encrypted   = true
    volume_type = "gp3"
    volume_size = var.disk_gb.root
  }

  lifecycle {
    # A new image alone is not worth an outage. The next replacement takes it up.
    ignore_changes = [ami]
  }

  # Without its address the VM cannot install anything, and it reads the password only when it starts.
  depends_on = [aws_eip.vm, aws_ssm_parameter.grafana_password]
}

resource "aws_volume_attachment" "data" {
  instance_id = aws_instance.vm.id
  volume_id   = aws_ebs_volume.data.id
  device_name = "/dev/sdf"
  # The shutdown drains the calls and unmounts the volume.
  stop_instance_before_detaching = true
}
