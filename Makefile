# Settings come from the command line (make up PORT=8000), the environment or .env.

BIN := .venv/bin

.DEFAULT_GOAL := help
.PHONY: help run up down logs keys build check test e2e conformance bench

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: .venv/.runtime ## Serve without Docker: the built-in server on WORK_DIR, or CONFIG=path
	@exec $(BIN)/moorage serve $${CONFIG:+--config "$$CONFIG"} $(ARGS)

up: ## Build and start nginx and the service: the built-in server on WORK_DIR, or CONFIG=path
	@sh scripts/up.sh

down: ## Let calls in flight finish, then remove the containers; keys and data stay
	@sh scripts/compose.sh stop service
	@sh scripts/compose.sh down $(ARGS)

logs: ## Follow the stack's logs
	@sh scripts/compose.sh logs $(or $(ARGS),--follow --tail 100)

keys: ## Manage the running stack's keys: ARGS="add NAME", "list" or "revoke NAME"
	@sh scripts/compose.sh exec -T service moorage keys $(or $(ARGS),list)

build: ## Build the images moorage-service and moorage-nginx
	@sh scripts/compose.sh build $(ARGS)

check: .venv/.dev ## Check style, format and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test: .venv/.dev ## Run every test that this machine can, and name the rest
	$(BIN)/pytest $(ARGS)

e2e: .venv/.dev ## Run the tests that use containers
	$(BIN)/pytest tests/e2e $(ARGS)

conformance: .venv/.dev ## Run the official MCP suite, directly and through nginx
	$(BIN)/pytest -m conformance $(ARGS)

bench: .venv/.dev ## Measure the cost of a call beside other hosts
	PATH="$$PWD/$(BIN):$$PATH" $(BIN)/python -m tests.benchmarks $(ARGS)

include $(wildcard infra/*/targets.mk)

.venv/.%: requirements/%.txt pyproject.toml
	@sh scripts/venv.sh $<
	@touch $@
