resource "aws_ecr_repository" "this" {
  name = var.name
  # A release means the same images for ever, or a rollback would not be one.
  image_tag_mutability = "IMMUTABLE"
  # The images can be built again, and would otherwise stop a teardown halfway.
  force_delete = true

  image_scanning_configuration {
    scan_on_push = true
  }
}
