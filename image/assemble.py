"""Copies what gitsync needs at run time into a folder, which becomes the whole image.

The Dockerfile runs it in the build stage, with the Python of gitsync's virtual environment.
"""

import compileall
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from py_compile import PycInvalidationMode

USER_ID = 65532
_STDLIB, _PACKAGES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")

PROGRAMS = (
    *("tini", "git", "git-upload-pack", "ssh", "ssh-keygen"),
    *("gpg", "gpg-agent", "gpgconf", "gpg-connect-agent"),  # SOPS needs the agent for a PGP key
    *("sh", "env", "cat", "false"),  # for Git's credential helper and ssh's command
    *("grep", "id", "ls", "mkdir", "rm", "sleep", "tail"),  # for `kubectl exec`, and the runners of CI jobs
)
# Patterns. The shared libraries that these files link to are found by ldd.
FILES = (
    *(f"/usr/bin/{program}" for program in PROGRAMS),
    *(f"/opt/gitsync/bin/{program}" for program in ("gitsync", "python*", "kustomize", "helm", "sops")),
    *("/bin/sh", "/opt/gitsync/pyvenv.cfg", _PACKAGES, _STDLIB),
    *(
        "/usr/lib/git-core/git-remote-http*",
        "/usr/lib/git-core/git-upload-pack",
        "/usr/share/git-core/templates",
    ),
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/usr/lib/ssl/cert*", "/usr/lib/ssl/openssl.cnf"),
    *("/etc/ssh/ssh_config", "/etc/mime.types", "/etc/os-release", "/etc/debian_version"),
    *("/usr/lib/*/libnss_unknown.so.2", "/usr/lib/locale/C.utf8", "/usr/share/common-licenses"),
    "/usr/share/zoneinfo",  # for Helm's dateInZone
)
UNUSED = (
    *(
        f"{_STDLIB}/{name}"
        for name in ("config-*", "distutils", "ensurepip", "lib2to3", "pydoc_data", "test")
    ),
    *(f"{_STDLIB}/lib-dynload/{name}*" for name in ("_test", "_xx", "xx", "_curses", "_dbm", "_sqlite3")),
    *(f"{_STDLIB}/lib-dynload/{name}*" for name in ("nis", "ossaudiodev", "readline")),
    # gitsync sends raw JSON, and loads none of the typed clients.
    *(f"{_PACKAGES}/kubernetes/{name}" for name in ("aio", "client/api/[a-z]*", "client/models/[a-z]*")),
    *("/usr/share/zoneinfo/right", "/usr/share/zoneinfo/posix", "/usr/share/zoneinfo/localtime"),
    "/usr/share/git-core/templates/hooks",
)
WRITTEN = {
    "etc/passwd": f"root:x:0:0::/:/bin/false\ngitsync:x:{USER_ID}:{USER_ID}::/home/gitsync:/bin/false\n",
    "etc/group": f"root:x:0:\ngitsync:x:{USER_ID}:\n",
    # ssh and ssh-keygen refuse a user that has no passwd entry. `unknown` makes one up for any UID.
    "etc/nsswitch.conf": "passwd: files unknown\ngroup: files\nhosts: files dns\n",
}
_IMPORT_EVERYTHING = """
import importlib, pkgutil, gitsync
from kubernetes.client import api_client
from kubernetes.config import incluster_config, kube_config
for module in pkgutil.walk_packages(gitsync.__path__, "gitsync."):
    if not module.name.endswith("__main__") and not module.name.startswith("gitsync.sandbox."):
        importlib.import_module(module.name)
"""


class ImageRoot:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.copied: set[Path] = set()
        self._unused = set(matches(UNUSED))

    def inside(self, path: Path | str) -> Path:
        return self.folder / str(path).lstrip("/")

    def add(self, path: Path) -> None:
        """Copies a file with its libraries, or a folder with its content."""
        path = self._follow(path)
        if path in self.copied or not path.exists():
            return
        self.copied.add(path)
        if path.is_dir():
            self.inside(path).mkdir(parents=True, exist_ok=True)
            for child in path.iterdir():
                if child not in self._unused and child.name != "__pycache__":
                    self.add(child)
            return
        self.inside(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, self.inside(path))
        for library in libraries_of(path):
            self.add(library)

    def _follow(self, path: Path) -> Path:
        """Copies the symbolic links on the way to a path, and returns where they lead."""
        if path == path.parent:
            return path
        path = Path(os.path.normpath(self._follow(path.parent) / path.name))
        if not path.is_symlink():
            return path
        if not self.inside(path).is_symlink():
            self.inside(path).parent.mkdir(parents=True, exist_ok=True)
            self.inside(path).symlink_to(path.readlink())
        return self._follow(path.parent / path.readlink())

    def add_package_records(self) -> None:
        """Lists the Debian packages in use, for vulnerability scanners, and copies their licenses."""
        packages = [
            listing.stem
            for listing in sorted(Path("/var/lib/dpkg/info").glob("*.list"))
            if any(
                file.is_file() and file.resolve() in self.copied
                for file in map(Path, listing.read_text().splitlines())
            )
        ]
        self.write("var/lib/dpkg/status", run("dpkg-query", "--status", *packages))
        for package in packages:
            self.add(Path("/usr/share/doc", package.partition(":")[0], "copyright"))

    def write(self, path: str, text: str) -> None:
        self.inside(path).parent.mkdir(parents=True, exist_ok=True)
        self.inside(path).write_text(text)

    def make_folder(self, path: str, mode: int) -> None:
        self.inside(path).mkdir(parents=True, exist_ok=True)
        self.inside(path).chmod(mode)


def matches(patterns: tuple[str, ...]) -> Iterator[Path]:
    for pattern in patterns:
        yield from Path("/").glob(pattern.lstrip("/")) if re.search(r"[*\[]", pattern) else [Path(pattern)]


def libraries_of(file: Path) -> list[Path]:
    with file.open("rb") as content:
        if content.read(4) != b"\x7fELF":
            return []
    listed = subprocess.run(["ldd", file], capture_output=True, text=True).stdout  # fails on a static program
    return [Path(library) for library in re.findall(r"(/\S+) \(0x", listed)]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def assemble(root: ImageRoot) -> None:
    # Helm comes stripped, and strip refuses the section table of SOPS.
    run("strip", "--strip-unneeded", "/opt/gitsync/bin/kustomize", *Path(_PACKAGES).rglob("*.so"))
    for path in matches(FILES):
        root.add(path)
    # The root filesystem is read-only, so Python could not store what it compiles at each start.
    # These files are valid whatever times a builder gives to their sources.
    for folder in (_STDLIB, _PACKAGES):
        compileall.compile_dir(
            root.inside(folder), ddir=folder, quiet=1, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH
        )
    root.inside("/usr/lib/git-core/git").unlink(missing_ok=True)  # Debian has a second copy of the program
    root.inside("/usr/lib/git-core/git").symlink_to("../../bin/git")
    root.add_package_records()
    for path, text in WRITTEN.items():
        root.write(path, text)
    root.make_folder("/run", 0o755)
    root.inside("/var/run").symlink_to("../run")
    for path in ("/tmp", "/home/gitsync", "/var/cache/gitsync"):
        root.make_folder(path, 0o1777)  # for whichever user the container runs as
    # Fails the build if a new version of a library needs something that was left out.
    run("chroot", root.folder, sys.executable, "-B", "-c", _IMPORT_EVERYTHING)


if __name__ == "__main__":
    assemble(ImageRoot(Path(sys.argv[1])))
