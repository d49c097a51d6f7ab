global:
  # The default, a minute, would leave a new stack's dashboards empty for several. Grafana's data source repeats this.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

# The dashboards and alerts expect a job named moorage, with one target for each node.
scrape_config_files: [scrape.d/*.yml]
