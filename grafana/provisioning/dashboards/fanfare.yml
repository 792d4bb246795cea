apiVersion: 1

providers:
  - name: Fanfare
    type: file
    options:
      path: /etc/grafana/dashboards
