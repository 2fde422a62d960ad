apiVersion: v1
kind: Service
metadata:
  name: gitsync
spec:
  # An address of each family that the cluster has.
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: gitsync
  ports:
    - name: http
      port: 8080
      targetPort: http
