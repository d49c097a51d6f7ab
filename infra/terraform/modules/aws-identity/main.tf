# What one kind of VM may do and reach. Nothing may reach it until a rule elsewhere says so.

resource "aws_iam_role" "this" {
  name_prefix = "${var.name}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

locals {
  statements = concat(var.statements, [
    {
      # Session Manager. AWS's own policy for it, AmazonSSMManagedInstanceCore, can also read every parameter.
      Action = [
        "ssm:UpdateInstanceInformation",
        "ssmmessages:CreateControlChannel",
        "ssmmessages:CreateDataChannel",
        "ssmmessages:OpenControlChannel",
        "ssmmessages:OpenDataChannel",
      ]
      Resource = ["*"]
    },
    { Action = ["ecr:GetAuthorizationToken"], Resource = ["*"] },
    { Action = ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"], Resource = [var.repository_arn] },
    { Action = ["ssm:GetParametersByPath"], Resource = flatten([for arn in var.parameter_arns : [arn, "${arn}/*"]]) },
  ])
}

resource "aws_iam_role_policy" "this" {
  name = "moorage"
  role = aws_iam_role.this.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements : merge(statement, { Effect = "Allow" })]
  })
}

resource "aws_iam_instance_profile" "this" {
  name_prefix = "${var.name}-"
  role        = aws_iam_role_policy.this.role
}

resource "aws_security_group" "this" {
  name_prefix = "${var.name}-"
  description = var.name
  vpc_id      = var.vpc_id
}

resource "aws_vpc_security_group_egress_rule" "anywhere" {
  description       = "Hosted servers call whatever they were written to"
  security_group_id = aws_security_group.this.id
  ip_protocol       = "-1"
  cidr_ipv4         = "0.0.0.0/0"
}
