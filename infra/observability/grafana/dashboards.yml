apiVersion: 1

providers:
  - name: moorage
    folder: Moorage
    type: file
    options:
      path: /etc/grafana/dashboards
