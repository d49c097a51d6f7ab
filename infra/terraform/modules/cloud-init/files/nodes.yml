# Takes the place of the stack's own job on an operations VM. `vm refresh` writes the list.
scrape_configs:
  - job_name: moorage
    authorization:
      credentials_file: /run/secrets/operator-key
    file_sd_configs:
      - files: [nodes.json]
