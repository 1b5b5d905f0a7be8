apiVersion: 1
providers:
  - name: tilewire
    options:
      path: /etc/grafana/dashboards
