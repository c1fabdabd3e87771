# Needs the Prometheus Operator and KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, service-monitor.yaml, scaled-object.yaml]
patches:
  # Or every `kubectl apply` would undo the scaling.
  - target: {kind: Deployment, name: ccrwatch}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
