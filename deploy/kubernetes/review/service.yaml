# For an Ingress with TLS, which must allow bodies of 11 MB. Copies agree, so it needs no sticky sessions.
apiVersion: v1
kind: Service
metadata:
  name: ccrwatch-review
  labels: {app.kubernetes.io/name: ccrwatch-review}
spec:
  selector: {app.kubernetes.io/name: ccrwatch-review}
  ports:
    - {name: http, port: 80, targetPort: http}
