apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
# The generated name changes with the file, so an edit rolls the workers.
configMapGenerator:
  - name: ccrwatch
    files: [ccrwatch.toml]
# Add newName: the image as you pushed it.
images:
  - {name: ccrwatch, newTag: 0.2.0}
