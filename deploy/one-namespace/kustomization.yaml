# gitsync inside one namespace that already exists, with no rights outside it. See docs/guides/tenants.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop # and the same in config.yaml
images:
  # No image is published: name the one that you built and pushed.
  - name: gitsync
    newName: registry.example.com/gitsync
    newTag: 0.1.0
resources:
  - access.yaml
  - ../base
configMapGenerator:
  - name: gitsync-config
    files: [config.yaml]
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --scope=$(GITSYNC_STATE_NAMESPACE)
