apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ccrwatch
  labels: {app.kubernetes.io/name: ccrwatch}
spec:
  scaleTargetRef: {name: ccrwatch}
  minReplicaCount: 2
  maxReplicaCount: 12  # the input's partitions; more workers would idle
  advanced:
    horizontalPodAutoscalerConfig:
      # Every change moves partitions, so it waits to see that the lag is real.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 120
          policies: [{type: Pods, value: 2, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # More workers do nothing for a stopped partition, so its lag is left out.
        query: >-
          sum(ccrwatch_lag_records{job="ccrwatch"}
          and on (instance, partition) ccrwatch_partition_state{job="ccrwatch", state="running"})
        # With no data the number of workers then holds, and does not fall as if there were no lag.
        ignoreNullValues: "false"
        threshold: "100000"  # records of lag for each worker
