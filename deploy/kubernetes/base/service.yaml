# Only for Prometheus to find the workers; it needs the unready ones most.
apiVersion: v1
kind: Service
metadata:
  name: ccrwatch
  labels: {app.kubernetes.io/name: ccrwatch}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: ccrwatch}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
