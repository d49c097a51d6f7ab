# Cloud VMs. docs/cloud.md describes these.

CLOUD := sh infra/terraform/scripts/aws.sh
IMAGES := sh infra/terraform/scripts/images.sh

.PHONY: cloud-up cloud-down cloud-keys cloud-secret cloud-releases cloud-dashboards images infra-test

cloud-up: ## Build, push and deploy to AWS; RELEASE=name deploys an earlier release
	@$(CLOUD) up $(ARGS)

cloud-down: ## Remove the AWS deployment, with its images, keys and secrets
	@$(CLOUD) down $(ARGS)

cloud-keys: ## Manage the AWS deployment's keys: ARGS="add NAME", "list" or "revoke NAME"
	@$(CLOUD) keys $(ARGS)

cloud-secret: ## Store stdin as a secret of the AWS deployment: ARGS=NAME
	@$(CLOUD) secret $(ARGS)

cloud-releases: ## List the releases that were pushed to AWS
	@$(CLOUD) releases

cloud-dashboards: ## Forward a port to Grafana through SSM, or ARGS=prometheus or jaeger
	@$(CLOUD) dashboards $(ARGS)

images: ## Build and push a release for VMs of any provider: REPOSITORY=registry/name
	@release=$$($(IMAGES) build "$(REPOSITORY)") && $(IMAGES) push "$(REPOSITORY)" $$release && echo $$release

infra-test: .venv/.dev ## Test the Terraform, the VMs' files and TLS, with no cloud
	$(PYTEST) tests/infra $(ARGS)
