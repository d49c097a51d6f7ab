# Settings come from the command line (make up PORT=8000), the environment or .env.

BIN := .venv/bin
# A file's tests share their hosts and stacks, so each file stays in one process.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
# The names of the variables on the command line. `make deploy` keeps those of the last `make up`.
export GIVEN := $(filter-out ARGS,$(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name))))

.DEFAULT_GOAL := help
.PHONY: help run up deploy smoke down logs keys build check test e2e conformance bench

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: .venv/.runtime ## Serve without Docker: the built-in server on WORK_DIR, or CONFIG=path
	@exec $(BIN)/moorage serve $${CONFIG:+--config "$$CONFIG"} $(ARGS)

up: ## Build and start the stack: the built-in server on WORK_DIR, or CONFIG=path
	@sh scripts/up.sh

deploy: ## Replace the service's containers one by one with a new build, losing no call
	@sh scripts/deploy.sh

smoke: ## Check each server of the running stack with moorage doctor, through nginx
	@sh scripts/smoke.sh $(ARGS)

down: ## Let calls in flight finish, then remove the containers; keys and data stay
	@sh scripts/compose.sh stop service
	@sh scripts/compose.sh down --remove-orphans $(ARGS)

logs: ## Follow the stack's logs
	@sh scripts/compose.sh logs $(or $(ARGS),--follow --tail 100)

keys: ## Manage the running stack's keys: ARGS="add NAME", "list" or "revoke NAME"
	@sh scripts/compose.sh exec -T service moorage keys $(or $(ARGS),list)

build: ## Build the images moorage-service and moorage-nginx
	@SERVICE_IMAGE= NGINX_IMAGE= CERTIFICATES_IMAGE= sh scripts/compose.sh build $(ARGS)

check: .venv/.dev ## Check style, format and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test: .venv/.dev ## Run every test that this machine can, and name the rest
	$(PYTEST) $(ARGS)

e2e: .venv/.dev ## Run the tests that use containers
	$(PYTEST) tests/e2e $(ARGS)

conformance: .venv/.dev ## Run the official MCP suite, directly and through nginx
	$(BIN)/pytest -m conformance $(ARGS)

bench: .venv/.dev ## Measure the cost of a call beside other hosts
	PATH="$$PWD/$(BIN):$$PATH" $(BIN)/python -m tests.benchmarks $(ARGS)

include $(wildcard infra/*/targets.mk)

.venv/.%: requirements/%.txt requirements/build.txt pyproject.toml
	@sh scripts/venv.sh $<
	@touch $@
