resource "aws_security_group" "this" {
  name_prefix = "${var.name}-balancer-"
  description = "${var.name}-balancer"
  vpc_id      = var.vpc_id
}

resource "aws_vpc_security_group_egress_rule" "to_nodes" {
  security_group_id            = aws_security_group.this.id
  referenced_security_group_id = var.node_security_group_id
  ip_protocol                  = "tcp"
  from_port                    = var.node_port
  to_port                      = var.node_port
}

resource "aws_vpc_security_group_ingress_rule" "at_nodes" {
  security_group_id            = var.node_security_group_id
  referenced_security_group_id = aws_security_group.this.id
  ip_protocol                  = "tcp"
  from_port                    = var.node_port
  to_port                      = var.node_port
}

resource "aws_lb" "this" {
  name            = var.name
  subnets         = var.subnet_ids
  security_groups = [aws_security_group.this.id]
  idle_timeout    = var.timeout_seconds
  # The service checks the name that the client used.
  preserve_host_header = true
  # Dropping would lose Mcp-Param-* headers (2026-07-28), whose names may have "_" or ".".
  drop_invalid_header_fields = false
}

resource "aws_lb_target_group" "this" {
  name                 = var.name
  vpc_id               = var.vpc_id
  protocol             = "HTTP"
  port                 = var.node_port
  deregistration_delay = var.timeout_seconds

  # Any node takes any request.
  stickiness {
    type    = "lb_cookie"
    enabled = false
  }

  health_check {
    path                = "/ready"
    matcher             = "200"
    interval            = 10
    timeout             = 5
    healthy_threshold   = 2
    unhealthy_threshold = 3
  }
}

resource "aws_lb_listener" "https" {
  load_balancer_arn = aws_lb.this.arn
  protocol          = "HTTPS"
  port              = 443
  certificate_arn   = var.certificate_arn
  # TLS 1.2 and 1.3, without CBC. The default policy allows TLS 1.0.
  ssl_policy = "ELBSecurityPolicy-TLS13-1-2-Res-2021-06"

  routing_http_response_strict_transport_security_header_value = "max-age=31536000"

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.this.arn
  }
}

resource "aws_lb_listener" "http" {
  load_balancer_arn = aws_lb.this.arn
  protocol          = "HTTP"
  port              = 80

  default_action {
    type = "redirect"

    redirect {
      protocol    = "HTTPS"
      port        = "443"
      status_code = "HTTP_301"
    }
  }
}
