{{- /* No operator reports on the Task, and the Deployment has no image. The next version has no hooks. */}}
{{- if eq .Chart.Version "1.0.0" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: prepared
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "1"}
data:
  host: {{ .Values.host }}
---
apiVersion: parity.example.com/v1
kind: Task
metadata:
  name: unready
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "2"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unready
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "3"}
spec:
  selector:
    matchLabels: {app: unready}
  template:
    metadata:
      labels: {app: unready}
    spec:
      containers:
        - {name: run, image: "run:missing"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {app: migrate}
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: "4"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: run, image: "run:1"}
{{- end }}
