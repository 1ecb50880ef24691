apiVersion: 1
providers:
  - name: ragdial
    type: file
    options:
      path: /etc/grafana/dashboards
