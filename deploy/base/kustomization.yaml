# The objects that both installations share. Each adds its rights, its config file and the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: gitsync
resources:
  - account.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
