# Each kind of VM, by its role: what it may do, and what it boots into.

data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

data "aws_ssm_parameter" "ubuntu" {
  count = var.ami_id == null ? 1 : 0
  name  = "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id"
}

locals {
  ami = coalesce(var.ami_id, one(data.aws_ssm_parameter.ubuntu[*].insecure_value))
  arn = "arn:${data.aws_partition.this.partition}:%s:${var.region}:${data.aws_caller_identity.this.account_id}:%s"

  roles        = toset(local.cluster ? ["node", "operations"] : ["all"])
  leaving_hook = "drain"

  parameter_folders = {
    all        = ["dashboards", "keys", "operator", "secrets"]
    node       = ["keys", "operator", "secrets", "store"]
    operations = ["dashboards", "operator"]
  }

  # The Describe actions cannot be limited to a resource.
  statements = {
    all = []
    node = [
      { Action = ["autoscaling:DescribeAutoScalingInstances", "ec2:DescribeInstances"], Resource = ["*"] },
      {
        Action   = ["autoscaling:CompleteLifecycleAction"]
        Resource = [format(local.arn, "autoscaling", "autoScalingGroup:*:autoScalingGroupName/${var.name}")]
      },
    ]
    operations = [{ Action = ["ec2:DescribeInstances"], Resource = ["*"] }]
  }

  scripts = {
    all        = ["prepare", "secrets", "login"]
    node       = ["prepare", "secrets", "login", "nodes", "leaving", "left"]
    operations = ["prepare", "secrets", "login", "nodes"]
  }
}

module "identity" {
  source         = "../modules/aws-identity"
  for_each       = local.roles
  name           = "${var.name}-${each.key}"
  vpc_id         = module.network.vpc_id
  repository_arn = aws_ecr_repository.this.arn
  statements     = local.statements[each.key]
  parameter_arns = [
    for folder in local.parameter_folders[each.key] : format(local.arn, "ssm", "parameter/${var.name}/${folder}")
  ]
}

module "cloud_init" {
  source               = "../modules/cloud-init"
  for_each             = local.roles
  role                 = each.key
  repository           = aws_ecr_repository.this.repository_url
  release              = var.release
  domain               = var.domain
  tls                  = var.tls
  call_timeout_seconds = var.call_timeout_seconds
  config               = var.config_file == null ? null : file(pathexpand(var.config_file))
  workspace            = var.workspace
  settings             = var.settings
  balancer_cidrs       = module.network.public_cidrs
  operations_address   = aws_network_interface.vm.private_ip
  data_device = each.key == "node" ? null : (
    "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${replace(aws_ebs_volume.data.id, "-", "")}"
  )

  scripts = {
    for script in local.scripts[each.key] : script => join("\n", [
      # Any AWS_* in `settings` is meant for the hosted servers.
      join(" ", concat(["unset AWS_REGION"], [for name in keys(var.settings) : name if can(regex("^AWS_\\w+$", name))])),
      "export AWS_DEFAULT_REGION=${var.region} PATH=$PATH:/snap/bin",
      templatefile("${path.module}/scripts/${script}.sh", {
        name     = var.name
        folders  = join(" ", local.parameter_folders[each.key])
        hook     = local.leaving_hook
        registry = split("/", aws_ecr_repository.this.repository_url)[0]
        versions = "${var.secrets_version}.${aws_ssm_parameter.operator_key.value_wo_version}"
      }),
    ])
  }
}
