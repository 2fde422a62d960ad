"""Builds and runs the image with neither a container engine nor a registry. Needs root."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import platformdirs

IMAGE = "localhost/gitsync"
_LOCAL_BASE = "localhost/debootstrap"
_SUITE = "bookworm"
_CHECKOUT = Path(__file__).parents[2]
# A store of its own, since buildah cannot mix the vfs driver with the one that you use.
_STORE = platformdirs.user_cache_path("gitsync") / "image"
_BUILDAH = ("buildah", "--storage-driver=vfs", f"--root={_STORE / 'root'}", f"--runroot={_STORE / 'run'}")
_CHROOT = "--isolation=chroot"


def buildah(*arguments):
    done = subprocess.run([*_BUILDAH, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip()


def missing_prerequisite():
    if os.geteuid() != 0:
        return "root"
    needed = ["buildah", "gpg", *([] if os.environ.get("BASE_IMAGE") else ["debootstrap"])]
    return next((program for program in needed if not shutil.which(program)), None)


def build():
    base = os.environ.get("BASE_IMAGE") or _local_base()
    options = [_CHROOT, f"--tag={IMAGE}", f"--build-arg=BASE_IMAGE={base}"]
    if "PIP_INDEX_URL" in os.environ:
        options.append("--build-arg=PIP_INDEX_URL")
    if certificates := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret=id=ca-certificates,src={certificates}")
    subprocess.run([*_BUILDAH, "build", *options, _CHECKOUT], check=True)
    buildah("rmi", "--prune")


def size():
    return buildah("images", "--format={{.Size}}", IMAGE)


def _local_base():
    if _LOCAL_BASE not in buildah("images", "--format={{.Name}}").split():
        with tempfile.TemporaryDirectory(dir=_STORE) as scratch, _working_on("scratch") as name:
            root = Path(scratch, "root")
            subprocess.run(["debootstrap", "--variant=minbase", _SUITE, root], check=True)
            subprocess.run(["chroot", root, "apt-get", "clean"], check=True)
            buildah("copy", "--quiet", name, root, "/")
            buildah("commit", "--quiet", name, _LOCAL_BASE)
    return _LOCAL_BASE


@contextmanager
def _working_on(image):
    name = buildah("from", "--pull-never", image)
    try:
        yield name
    finally:
        buildah("rm", name)


class Container:
    """It shares this machine's network, so it reaches servers on loopback."""

    def __init__(self, name, user):
        self._name = name
        self._user = user
        self.config = json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]
        self.root = Path(buildah("mount", name))

    def command(self, *program, env, volumes):
        """`volumes` maps each path in the container to a folder here, and whether it may be written."""
        options = [f"--env={name}={value}" for name, value in env.items()]
        options += [f"--user={self._user}"] if self._user else []
        for path, (folder, writable) in volumes.items():
            options.append(f"--volume={folder}:{path}:{'rw' if writable else 'ro'}")
        return [*_BUILDAH, "run", _CHROOT, *options, self._name, "--", *program]


@contextmanager
def container(user=None):
    with _working_on(IMAGE) as name:
        yield Container(name, user)
