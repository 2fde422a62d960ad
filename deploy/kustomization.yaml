# gitsync for the whole cluster. See docs/guides/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gitsync-system
images:
  # No image is published: name the one that you built and pushed.
  - name: gitsync
    newName: registry.example.com/gitsync
    newTag: 0.1.0
resources:
  - namespace.yaml
  - access.yaml
  - base
# The generated name changes with the content, so a changed config file starts new Pods. If the file
# has a mistake, they do not start, and the old Pods keep running with the old file.
configMapGenerator:
  - name: gitsync-config
    files: [config.yaml]
