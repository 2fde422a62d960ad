"""Where the credential of a kubeconfig's user comes from."""

from __future__ import annotations

import base64
import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gitsync.cluster.auth.credentials import Credential, NoCredential, bearer, key_pair
from gitsync.cluster.auth.exec_plugin import run_plugin
from gitsync.cluster.auth.kubeconfig import KubeContext
from gitsync.cluster.auth.kubeconfig_format import AuthProviderEntry, UserEntry
from gitsync.model.problems import Problem

# Blocks, and raises NoCredential.
CredentialSource = Callable[[], Credential]


def source_for(context: KubeContext) -> CredentialSource:
    """As in kubectl, a plugin runs only for a user that has no token, password or certificate."""
    user = context.user
    if user.exec and not (user.has_token or user.username or user.has_certificate):
        return partial(run_plugin, user.exec, context.cluster)
    return _StoredCredential(user)


class _StoredCredential:
    """What the kubeconfig holds, or keeps in files."""

    def __init__(self, user: UserEntry) -> None:
        self._user = user
        self._has_read_token_file = False
        # A copy, since a provider keeps the tokens that it has refreshed in its entry.
        self._provider = copy.deepcopy(user.auth_provider)

    def __call__(self) -> Credential:
        user, pair = self._user, b""
        if user.has_certificate:
            certificate = user.client_certificate_data or _read(user.client_certificate)
            pair = key_pair(certificate, user.client_key_data or _read(user.client_key), "the kubeconfig")
        may_change = any((user.token_file, user.client_certificate, user.client_key, user.auth_provider))
        return Credential(self._authorization(), pair, may_change=may_change)

    def _authorization(self) -> str:
        user = self._user
        if user.token_file:
            try:
                token = _read(user.token_file).decode(errors="replace")
                header, self._has_read_token_file = bearer(token, f"the token file {user.token_file}"), True
                return header
            except NoCredential:
                if not user.token or self._has_read_token_file:
                    raise
        if user.token:
            return bearer(user.token, "the kubeconfig's token")
        if user.username or user.password:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return _provider_authorization(self._provider) if self._provider else ""


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        fix = "check the path in the kubeconfig, or that its volume is mounted"
        message = f"cannot read the credential in {path}: {error.strerror}"
        raise NoCredential(Problem(message, fix, transient=True)) from None


def _provider_authorization(provider: AuthProviderEntry) -> str:
    """Leaves the older `auth-provider` logins to the library, which gives no token where it fails."""
    from kubernetes.client.configuration import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    if provider.name not in ("oidc", "gcp"):
        fix = "use an exec plugin, as kubectl now requires"
        raise NoCredential(Problem(f"there is no auth-provider named {provider.name}", fix))
    user = {"auth-provider": {"name": provider.name, "config": provider.config}}
    kubeconfig = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": user}],
    }
    configuration, source = Configuration(), f"the token of the auth-provider {provider.name}"
    try:
        KubeConfigLoader(kubeconfig, "only").load_and_set(configuration)
        token = configuration.api_key["BearerToken"].removeprefix("Bearer ")
    except Exception as error:  # it raises whatever it runs into, and may quote a token
        message = f"cannot get {source}: {type(error).__name__}"
        raise NoCredential(Problem(message, "log in again", transient=True)) from None
    return bearer(token, source)
