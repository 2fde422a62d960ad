"""What OpenShift and the Cluster Autoscaler ask of a Pod, as their documentation states it."""

import json

import pytest
import yaml

from tests.deploy.installation import DEPLOY, ONE_NAMESPACE, WHOLE_CLUSTER

RESTRICTED_V2_VOLUMES = {"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "projected", "secret"}
ASSIGNED_BY_OPENSHIFT = {"runAsUser", "runAsGroup", "fsGroup", "seLinuxOptions"}


@pytest.fixture(scope="module", params=[WHOLE_CLUSTER, ONE_NAMESPACE])
def template(request, plane):
    objects = yaml.safe_load_all(plane.kubectl("kustomize", DEPLOY.parent / request.param).stdout)
    return next(body for body in objects if body["kind"] == "Deployment")["spec"]["template"]


def test_the_pod_passes_restricted_v2(template):
    pod = template["spec"]
    (container,) = pod["containers"]
    context = pod["securityContext"] | container["securityContext"]
    assert not ASSIGNED_BY_OPENSHIFT & context.keys()
    assert (context["runAsNonRoot"], context["allowPrivilegeEscalation"]) == (True, False)
    assert context["capabilities"] == {"drop": ["ALL"]}
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}
    assert {key for volume in pod["volumes"] for key in volume} - {"name"} <= RESTRICTED_V2_VOLUMES
    for field in ("hostNetwork", "hostPID", "hostIPC", "hostPort", "privileged"):
        assert f'"{field}"' not in json.dumps(pod)


def test_any_user_can_read_the_mounted_files(template):
    sources = [volume.get("secret") or volume.get("configMap") for volume in template["spec"]["volumes"]]
    assert [source.get("defaultMode", 0o644) & 0o004 for source in sources if source] == [0o004, 0o004]


def test_its_volumes_do_not_keep_a_node_from_being_removed(template):
    assert template["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"
