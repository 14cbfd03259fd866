# A component, because a kustomization's own patches run after its components: too late to set the label.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
