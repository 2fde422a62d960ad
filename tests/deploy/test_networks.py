"""The image and deploy/ on IPv4, on IPv6 and on both."""

import json
import re
import shutil
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import pytest
import yaml

from gitsync.cli.run import parse_address
from gitsync.sandbox.control_plane import ControlPlane
from gitsync.sandbox.flags import SERVICE_NETWORK
from tests.deploy.installation import DEPLOY

UNSHARE = "unshare", "--map-root-user", "--net"
(DEFAULT,) = re.findall(r"GITSYNC_LISTEN=(\S+)", (DEPLOY.parent / "Dockerfile").read_text())


def test_the_image_and_the_manifests_listen_on_the_same_address():
    pod = yaml.safe_load((DEPLOY / "base/deployment.yaml").read_text())["spec"]["template"]["spec"]
    assert f"--listen={DEFAULT}" in pod["containers"][0]["args"]
    assert parse_address(DEFAULT) == parse_address("[::]:8080")


@pytest.mark.parametrize(
    ("address", "ipv6", "over_ipv6"),
    [
        (DEFAULT, "on", True),
        pytest.param(DEFAULT, "disabled", None, marks=pytest.mark.slow),
        pytest.param(DEFAULT, "not in the kernel", None, marks=pytest.mark.slow),
        pytest.param("0.0.0.0:8080", "on", None, marks=pytest.mark.slow),
    ],
)
def test_every_address_is_served_and_a_forwarded_port_counts_as_local(address, ipv6, over_ipv6):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("it binds every address, and cannot make a network namespace for that")
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    ours = Path("/proc/self/ns/net").readlink()
    command = [*UNSHARE, sys.executable, "-m", "tests.deploy.every_address", ours, address, ipv6]
    answers = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=DEPLOY.parent).stdout
    assert json.loads(answers) == {"127.0.0.1": True, "[::1]": over_ipv6}


def families_of_the_service(plane):
    arguments = "--filename", DEPLOY / "base/service.yaml", "--output=json"
    service = json.loads(plane.kubectl("create", "--dry-run=server", *arguments).stdout)
    return [ip_address(address).version for address in service["spec"]["clusterIPs"]]


def test_the_service_suits_a_cluster_with_one_family(plane):
    assert families_of_the_service(plane) == [4]


@pytest.mark.slow
def test_the_service_has_both_families_on_a_dual_stack_cluster(tmp_path):
    both = f"--service-cluster-ip-range={SERVICE_NETWORK},fd00:10::/112"
    with ControlPlane(tmp_path, controllers=False, node=False, server_flags=[both]) as plane:
        assert families_of_the_service(plane) == [4, 6]
