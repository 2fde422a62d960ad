# Valid objects that the differential test mutates. GROUP is replaced by the test's own API group.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      dnsPolicy: ClusterFirst
      nodeSelector: {kubernetes.io/os: linux}
      imagePullSecrets: [{name: registry}]
      hostAliases: [{ip: 127.0.0.1, hostnames: [db]}]
      securityContext:
        runAsUser: 1000
        sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]
        seccompProfile: {type: RuntimeDefault}
      tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
      initContainers: [{name: setup, image: "setup:1", command: [sh, -c, "true"]}]
      containers:
        - name: app
          image: web:1
          imagePullPolicy: IfNotPresent
          ports: [{name: http, containerPort: 8080}, {containerPort: 53, protocol: UDP}]
          env:
            - {name: MODE, value: fast}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: one, optional: true}}}
          resources: {requests: {cpu: 0.5, memory: 64Mi}, limits: {cpu: 1}}
          readinessProbe: {httpGet: {port: http, scheme: HTTP, httpHeaders: [{name: Host, value: web}]}}
          livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          volumeMounts: [{name: cache, mountPath: /cache, readOnly: false}]
      volumes:
        - {name: cache, emptyDir: {sizeLimit: 1Gi}}
        - {name: files, configMap: {name: files, items: [{key: a, path: a.txt}]}}
        - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1"}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], volumeMode: Filesystem, resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  suspend: false
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]}
      template:
        spec: {restartPolicy: Never, containers: [{name: run, image: "report:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: ClusterIP
  sessionAffinity: None
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, protocol: UDP, targetPort: 53}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  tls: [{hosts: [shop.example.com], secretName: tls}]
  rules:
    - host: shop.example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 80, protocol: TCP}]}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
  behavior: {scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 50%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchExpressions: [{key: app, operator: Exists}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec: {limits: [{type: Container, max: {cpu: 2}}]}
---
apiVersion: GROUP/v1
kind: Widget
metadata: {name: one}
spec:
  size: 3
  ratio: 0.5
  mode: fast
  tier: gold
  note: null
  port: http
  host: web-1
  since: "2025-01-31T12:00:00Z"
  enabled: true
  limits: {a: 1}
  tags: [a, b]
  source: {git: main}
  routes: [{name: a, weight: 1}, {name: b}]
  settings: {any: {thing: 1}, typed: {level: 1}}
  opaque: {ignored: 1}
  object: {apiVersion: v1, kind: ConfigMap, metadata: {name: inner}, data: {a: b}}
