apiVersion: 1
providers:
  - name: ccrwatch
    type: file
    options: {path: /etc/grafana/dashboards}
