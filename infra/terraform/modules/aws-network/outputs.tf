output "vpc_id" {
  description = "The VPC."
  value       = aws_vpc.this.id
}

output "public_subnet_ids" {
  description = "The public subnets, known once they have a route out."
  value       = aws_route_table_association.public[*].subnet_id
}

output "private_subnet_ids" {
  description = "The private subnets, known once they have a route out."
  value       = aws_route_table_association.private[*].subnet_id
}

output "public_cidrs" {
  description = "The public subnets' addresses."
  value       = aws_subnet.public[*].cidr_block
}
