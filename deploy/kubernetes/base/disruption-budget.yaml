apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ccrwatch
  labels: {app.kubernetes.io/name: ccrwatch}
spec:
  maxUnavailable: 1
  # Workers that cannot reach Kafka must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ccrwatch}
