# Apply changes to these rules with kubectl, even if gitsync manages itself. It cannot change its own rights.
# The built-in role `admin` has all of these rights, so a namespace's admin may grant them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gitsync
rules:
  # gitsync's own records, salt, Leases and Events.
  - apiGroups: [""]
    resources: [configmaps, secrets, events]
    verbs: &manage [get, list, watch, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: *manage
  # These can also refer to a ConfigMap or Secret. gitsync checks them before it deletes one.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  # The kinds that apps may contain. Add your custom kinds.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods, replicationcontrollers, serviceaccounts, services]
    verbs: *manage
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: *manage
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: *manage
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: *manage
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: *manage
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *manage
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: *manage
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gitsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gitsync
subjects:
  - kind: ServiceAccount
    name: gitsync
