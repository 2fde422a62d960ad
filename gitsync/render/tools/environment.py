"""The few variables that a tool gets from the daemon's environment."""

from __future__ import annotations

import os
from pathlib import Path

_KEY_PREFIXES = ("SOPS_", "AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "VAULT_", "HUAWEICLOUD_")
# Where sops looks for keys when no variable names one, and how it finds Azure's managed identity.
_KEY_HOMES = ("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "GNUPGHOME")
_AZURE_IDENTITY = ("IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET")
_PATH_SUFFIXES = ("_FILE", "_APPLICATION_CREDENTIALS", "GNUPGHOME")


def bare(home: Path) -> dict[str, str]:
    """With a home of its own, a tool finds no plugins, logins or settings."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "TMPDIR": str(home),
        "KUBECONFIG": os.devnull,
        "GIT_ALLOW_PROTOCOL": "none",
    }


def for_keys() -> dict[str, str]:
    """sops runs in another folder, so a relative path to a key is made absolute."""
    return {
        name: str(Path(value).absolute()) if value and name.endswith(_PATH_SUFFIXES) else value
        for name, value in os.environ.items()
        if name.startswith(_KEY_PREFIXES) or name in _KEY_HOMES or name in _AZURE_IDENTITY
    }
