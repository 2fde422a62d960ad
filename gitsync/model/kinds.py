"""The kinds that gitsync treats specially."""

from gitsync.model.objects import GroupKind

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"

CONFIG_MAP = GroupKind("", "ConfigMap")
SECRET = GroupKind("", "Secret")
NAMESPACE = GroupKind("", "Namespace")
POD = GroupKind("", "Pod")
SERVICE = GroupKind("", "Service")
SERVICE_ACCOUNT = GroupKind("", "ServiceAccount")
EVENT = GroupKind("", "Event")
LEASE = GroupKind("coordination.k8s.io", "Lease")
PVC = GroupKind("", "PersistentVolumeClaim")
PV = GroupKind("", "PersistentVolume")
RESOURCE_QUOTA = GroupKind("", "ResourceQuota")
LIMIT_RANGE = GroupKind("", "LimitRange")
REPLICATION_CONTROLLER = GroupKind("", "ReplicationController")
POD_TEMPLATE = GroupKind("", "PodTemplate")
DEPLOYMENT = GroupKind("apps", "Deployment")
STATEFUL_SET = GroupKind("apps", "StatefulSet")
DAEMON_SET = GroupKind("apps", "DaemonSet")
REPLICA_SET = GroupKind("apps", "ReplicaSet")
CONTROLLER_REVISION = GroupKind("apps", "ControllerRevision")
JOB = GroupKind("batch", "Job")
CRON_JOB = GroupKind("batch", "CronJob")
HPA = GroupKind("autoscaling", "HorizontalPodAutoscaler")
SCALED_OBJECT = GroupKind("keda.sh", "ScaledObject")
INGRESS = GroupKind("networking.k8s.io", "Ingress")
PDB = GroupKind("policy", "PodDisruptionBudget")
CRD = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = GroupKind("apiregistration.k8s.io", "APIService")
ROLE = GroupKind(_RBAC, "Role")
CLUSTER_ROLE = GroupKind(_RBAC, "ClusterRole")
ROLE_BINDING = GroupKind(_RBAC, "RoleBinding")
CLUSTER_ROLE_BINDING = GroupKind(_RBAC, "ClusterRoleBinding")

CONFIG = frozenset({CONFIG_MAP, SECRET})
ROLES = frozenset({ROLE, CLUSTER_ROLE})
BINDINGS = frozenset({ROLE_BINDING, CLUSTER_ROLE_BINDING})
AUTOSCALERS = frozenset({HPA, SCALED_OBJECT})
FOUNDATIONS = frozenset({NAMESPACE, CRD})
HOLD_DATA = frozenset({NAMESPACE, CRD, PVC, PV})
CLASSES = frozenset(
    {
        GroupKind("scheduling.k8s.io", "PriorityClass"),
        GroupKind("node.k8s.io", "RuntimeClass"),
        GroupKind("storage.k8s.io", "StorageClass"),
        GroupKind("networking.k8s.io", "IngressClass"),
        GroupKind("gateway.networking.k8s.io", "GatewayClass"),
    }
)
# Objects of these kinds can reject any other write.
ADMISSION = frozenset(
    GroupKind(_ADMISSION, kind)
    for kind in (
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "MutatingAdmissionPolicy",
        "MutatingAdmissionPolicyBinding",
    )
)

# Some custom groups end in k8s.io too, so the suffix is not enough.
_BUILT_IN_GROUPS = frozenset({"", "apps", "batch", "autoscaling", "policy"}) | {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination"),
        *("discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization"),
        *("resource", "scheduling", "storage"),
    )
}


def is_custom(kind: GroupKind) -> bool:
    return kind.group not in _BUILT_IN_GROUPS


# Commands that run without a cluster use these two in place of discovery.
CORE_KINDS = (
    *("ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume"),
    *("PersistentVolumeClaim", "Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret"),
    *("Service", "ServiceAccount"),
)
CLUSTER_SCOPED = (
    FOUNDATIONS
    | CLASSES
    | ADMISSION
    | {PV, API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, GroupKind("", "Node")}
    | {
        GroupKind(f"{group}.k8s.io", kind)
        for group, kinds in {
            "certificates": ("CertificateSigningRequest", "ClusterTrustBundle"),
            "flowcontrol.apiserver": ("FlowSchema", "PriorityLevelConfiguration"),
            "networking": ("IPAddress", "ServiceCIDR"),
            "resource": ("DeviceClass", "ResourceSlice"),
            "storage": ("CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass"),
        }.items()
        for kind in kinds
    }
)

_STAGES = (
    FOUNDATIONS,
    CONFIG | ROLES | CLASSES | {SERVICE_ACCOUNT, RESOURCE_QUOTA, LIMIT_RANGE, PV},
    BINDINGS,
    None,  # every other kind
    ADMISSION | {API_SERVICE},
)
_STAGE_OF = {kind: stage for stage, kinds in enumerate(_STAGES) for kind in kinds or ()}


def stage_of(kind: GroupKind) -> int:
    """The kind's place in the order of writes. Lower stages are written first and pruned last."""
    return _STAGE_OF.get(kind, _STAGES.index(None))
