apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]
configMapGenerator:
  - name: ccrwatch-review
    files: [ccrwatch.toml]
# Add newName: the image as you pushed it.
images:
  - {name: ccrwatch, newTag: 0.2.0}
