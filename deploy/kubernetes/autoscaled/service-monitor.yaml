# The job takes the Service's name, which the alert rules expect to start with ccrwatch.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ccrwatch
  labels:
    app.kubernetes.io/name: ccrwatch
    # kube-prometheus-stack takes only the monitors that bear the name of its Helm release.
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ccrwatch}
  endpoints:
    - {port: metrics, interval: 15s}
