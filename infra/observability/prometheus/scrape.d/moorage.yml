# Each service container counts only its own calls, so each is scraped directly, and not through nginx.
scrape_configs:
  - job_name: moorage
    authorization:
      credentials_file: /run/secrets/operator-key
    dns_sd_configs:
      - names: [service]
        type: A
        port: 3000
        # The default, 30 s, would miss a new container's first calls.
        refresh_interval: 5s
