# A node drain may always evict one Pod, even the only one. It may also evict any Pod that is not ready.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gitsync
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gitsync
