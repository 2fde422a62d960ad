apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitsync
  annotations:
    # If gitsync manages itself, a commit that removes this file leaves it running.
    gitsync.io/prune: "false"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  # An old Pod stops only after a new one has stayed ready, so a bad upgrade does not stop gitsync.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: gitsync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gitsync
      annotations:
        # The volumes hold only a cache. Without this, the Cluster Autoscaler never removes the Pod's node.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: gitsync
      automountServiceAccountToken: true
      # A Service named gitsync-… would set GITSYNC_… variables, which gitsync reads as flags.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gitsync
      # No user or group is named, since OpenShift assigns its own. Elsewhere the image's user applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gitsync
          image: gitsync
          args:
            - run
            - --config=/etc/gitsync/config/config.yaml
            - --listen=:8080 # IPv4 and IPv6
          env:
            - name: GITSYNC_STATE_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # A variable and not a file, because the page has a login only if this is set.
            - name: GITSYNC_API_TOKEN
              valueFrom:
                secretKeyRef:
                  name: gitsync-secrets
                  key: api-token
                  optional: true
            - name: GITSYNC_WEBHOOK_SECRET_FILE
              value: /etc/gitsync/secrets/webhook-secret
            - name: SOPS_AGE_KEY_FILE
              value: /etc/gitsync/secrets/age-key
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # See "Sizing" in docs/reference/operating.md. A limit on CPU would only slow a sync.
          resources:
            requests:
              cpu: 50m
              memory: 192Mi
            limits:
              memory: 1Gi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/gitsync/config
              readOnly: true
            - name: secrets
              mountPath: /etc/gitsync/secrets
              readOnly: true
            - name: cache
              mountPath: /var/cache/gitsync
            - name: home
              mountPath: /home/gitsync
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: gitsync-config
        - name: secrets
          secret:
            secretName: gitsync-secrets
            optional: true
            # Root owns the files, and gitsync's user and group are not known in advance.
            defaultMode: 0444
        - name: cache
          emptyDir: {}
        - name: home
          emptyDir: {}
        # In memory, because decrypted files and copies of keys are written here.
        - name: tmp
          emptyDir:
            medium: Memory
