apiVersion: 1
providers:
  - name: otelstats
    type: file
    options: {path: /etc/grafana/dashboards}
