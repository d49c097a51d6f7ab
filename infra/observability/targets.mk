# Dashboards. docs/observability.md describes these.

.PHONY: demo dashboards

demo: ## Send the running stack a minute of varied traffic, or ARGS=seconds
	@sh infra/observability/demo.sh $(ARGS)

dashboards: .venv/.dev ## Generate Grafana's dashboards and the docs' table of metrics
	$(BIN)/python -m infra.observability.generate
