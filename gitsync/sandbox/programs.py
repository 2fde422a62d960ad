"""Lists the real programs that the sandbox runs, and finds or installs them."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import platformdirs

from gitsync.model.problems import Failure, Problem
from gitsync.sandbox.conda import ensure_installed

CHANNEL = "conda-forge"

# To add a program, add its row. The cache folder is named after the table, so a change reinstalls it.
CONTROL_PLANE = {
    "etcd": "etcd ==3.4.16",
    "kube-apiserver": "kubernetes-server ==1.34.3",
    "kube-controller-manager": "kubernetes-server ==1.34.3",
    "kubectl": "kubernetes-client ==1.34.3",
}
RENDER_TOOLS = {
    "kustomize": "kustomize ==5.8.1",
    "helm": "kubernetes-helm ==4.2.0",
    "sops": "go-sops ==3.13.1",
    "age-keygen": "age ==1.3.1",
}

OVERRIDE = "KUBEBUILDER_ASSETS"
ENVTEST_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")


def ensure_programs() -> Path:
    """Returns the folder of the control plane's programs, and installs them on first use."""
    if override := os.environ.get(OVERRIDE):
        folder = Path(override).absolute()
        for name in ENVTEST_PROGRAMS:
            _program_in(folder, name)
        return folder
    return ensure_cached(CONTROL_PLANE)


def ensure_render_tools() -> Path:
    """Returns the folder of kustomize, helm, sops and age-keygen, and installs them on first use."""
    override = os.environ.get(OVERRIDE)
    if override and all(Path(override, name).is_file() for name in RENDER_TOOLS):
        return Path(override).absolute()
    return ensure_cached(RENDER_TOOLS)


def find_program(name: str) -> Path:
    return _program_in(ensure_programs(), name)


def ensure_cached(package_of_program: dict[str, str], *, alternative: str | None = None) -> Path:
    """Returns the folder of these programs, and installs them if needed. Errors suggest `alternative`."""
    packages = " ".join(sorted(set(package_of_program.values())))
    version = hashlib.sha256(packages.encode()).hexdigest()[:12]
    prefix = platformdirs.user_cache_path("gitsync") / "sandbox" / version
    alternative = alternative or f"set {OVERRIDE} to a folder that holds {', '.join(package_of_program)}"
    return ensure_installed(prefix, package_of_program, channel=CHANNEL, alternative=alternative)


def _program_in(folder: Path, name: str) -> Path:
    program = folder / name
    if program.is_file() and os.access(program, os.X_OK):
        return program
    if not os.environ.get(OVERRIDE):
        raise Failure(Problem(f"{folder} holds no executable {name}"))
    aside = "" if name in ENVTEST_PROGRAMS else " (envtest does not ship one)"
    fix = f"put {name} there, or unset {OVERRIDE} to have the programs installed from {CHANNEL}"
    raise Failure(Problem(f"{OVERRIDE} names {folder}, which holds no executable {name}{aside}", fix))
