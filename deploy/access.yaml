# Manifests can contain any kind, including Roles, so gitsync needs cluster-admin.
# To limit an app, give it a serviceAccount: see docs/guides/tenants.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gitsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: gitsync
