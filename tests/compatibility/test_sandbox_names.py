"""gitsync.sandbox has every name that the released docs offer."""

import inspect
import subprocess
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from tests.compatibility.interface import RELEASED
from tests.support.manifests import annotated, pod
from tests.support.waiting import eventually

SANDBOX = RELEASED["sandbox"]


def assert_has_members(owner, members):
    """A function may have gained optional parameters after the listed ones."""
    for name, listed in members.items():
        member = attrgetter(name)(owner)
        if listed is not None:
            parameters = list(inspect.signature(member).parameters.values())
            assert [parameter.name for parameter in parameters[: len(listed)]] == listed, name
            assert all(added.default is not added.empty for added in parameters[len(listed) :]), name


def test_modules_have_their_functions():
    for module, members in SANDBOX["modules"].items():
        assert_has_members(import_module(module), members)


def test_control_plane_has_its_members_and_users(plane):
    assert_has_members(plane, SANDBOX["controlPlane"])
    assert [user for user in SANDBOX["users"] if not plane.kubeconfig_for(user).is_file()] == []


def test_audit_entries_have_their_fields(plane):
    mark = plane.audit.mark()
    plane.kubectl("--kubeconfig", plane.kubeconfig_for("gitsync"), "get", "--raw", "/version")
    entry = plane.audit.since(mark)[0]
    assert [field for field in SANDBOX["auditEntry"] if not hasattr(entry, field)] == []


def test_node_has_its_label_and_holds_a_terminating_pod(world):
    node = world.request("GET", f"/api/v1/nodes/{SANDBOX['node']['name']}")
    assert node["metadata"]["labels"][SANDBOX["node"]["label"]] == "true"

    world.create_namespace()
    eventually(lambda: world.get("ServiceAccount", "default"))
    world.create(annotated(pod("held"), SANDBOX["holdTermination"], "true"))
    world.create(pod("other"))
    eventually(lambda: [item["status"]["phase"] for item in world.items("Pod")] == ["Running"] * 2)
    world.delete("Pod", "held")
    world.delete("Pod", "other")
    eventually(lambda: "other" not in world.names("Pod"))
    assert world.names("Pod") == {"held"}


def test_running_the_package_prints_the_folders_of_the_programs():
    done = subprocess.run(
        [sys.executable, "-m", "gitsync.sandbox"], capture_output=True, text=True, check=True
    )
    assert [Path(line).is_dir() for line in done.stdout.splitlines()] == [True, True]
