locals {
  requests_certificate = local.cluster && var.certificate_arn == null
}

resource "aws_route53_record" "domain" {
  count   = var.route53_zone_id == null ? 0 : 1
  zone_id = var.route53_zone_id
  name    = var.domain
  type    = "A"
  ttl     = local.cluster ? null : 300
  records = local.cluster ? null : aws_eip.vm[*].public_ip

  dynamic "alias" {
    for_each = module.balancer

    content {
      name                   = alias.value.dns_name
      zone_id                = alias.value.zone_id
      evaluate_target_health = false
    }
  }
}

resource "aws_acm_certificate" "this" {
  count             = local.requests_certificate ? 1 : 0
  domain_name       = var.domain
  validation_method = "DNS"

  lifecycle {
    # One that a listener uses cannot be deleted.
    create_before_destroy = true
  }
}

resource "aws_route53_record" "validation" {
  count   = local.requests_certificate ? 1 : 0
  zone_id = var.route53_zone_id
  name    = one(aws_acm_certificate.this[0].domain_validation_options).resource_record_name
  type    = "CNAME"
  ttl     = 300
  records = [one(aws_acm_certificate.this[0].domain_validation_options).resource_record_value]
}

resource "aws_acm_certificate_validation" "this" {
  count                   = local.requests_certificate ? 1 : 0
  certificate_arn         = aws_acm_certificate.this[0].arn
  validation_record_fqdns = aws_route53_record.validation[*].fqdn
}
