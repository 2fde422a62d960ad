"""Chooses the cluster, user and namespace as kubectl does. It runs no plugin and sends nothing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gitsync.cluster.auth.kubeconfig_format import (
    ClusterEntry,
    ContextEntry,
    EntryT,
    Impersonation,
    InvalidKubeconfig,
    KubeconfigFile,
    Section,
    UserEntry,
)
from gitsync.model.problems import Failure, Problem

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class KubeContext:
    """A context together with the entries that it names."""

    name: str  # empty for a Pod's own account
    cluster: ClusterEntry
    namespace: str = ""
    user_name: str = ""
    user: UserEntry = field(default_factory=UserEntry)
    impersonation: Impersonation = field(default_factory=Impersonation)
    user_file: Path = Path()  # the file that defines the user

    @property
    def destination(self) -> tuple[object, ...]:
        """Where requests go and as whom, without what rotates: the credentials and the CA."""
        route = self.cluster.server, self.cluster.tls_server_name, self.cluster.proxy_url
        return self.name, *route, self.user_name, self.user.has_credential, self.impersonation


def load_context(kubeconfig: Path | None, name: str | None) -> KubeContext:
    """Loads the named context or the current one. With no kubeconfig, a Pod uses its own account."""
    wanted = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    try:
        if paths := _existing(wanted):
            files = [KubeconfigFile.parse(path.read_bytes(), path.absolute()) for path in paths]
            return select_context(files, name)
    except (InvalidKubeconfig, OSError) as error:
        message = f"cannot use the kubeconfig {wanted}: {error}"
        raise Failure(Problem(message, "check it with `kubectl config view`")) from None
    if kubeconfig or name or "KUBERNETES_SERVICE_HOST" not in os.environ:
        fix = "pass --kubeconfig FILE or set KUBECONFIG; to try gitsync with no cluster, run `gitsync demo`"
        raise Failure(Problem(f"no kubeconfig at {wanted}", fix))
    return _pod_context()


def select_context(files: Sequence[KubeconfigFile], name: str | None) -> KubeContext:
    """Merges the files: the first that sets the current context, or defines a name, wins."""

    def first(section: Section, name: str, shape: type[EntryT]) -> EntryT:
        for file in files:
            if (section, name) in file.entries:
                return file.entry(section, name, shape)
        raise InvalidKubeconfig(f"it has no {section} named {name}")

    name = name or next((file.current_context for file in files if file.current_context), None)
    if not name:
        raise InvalidKubeconfig("it has no current-context, and no --context is given")
    context = first("context", name, ContextEntry)
    cluster = first("cluster", context.cluster, ClusterEntry)
    user_file = next((file.path for file in files if ("user", context.user) in file.entries), None)
    if not context.user or not (user_file or cluster.uses_tls):  # as behind `kubectl proxy`
        return KubeContext(name, cluster, context.namespace)
    user, impersonation = first("user", context.user, UserEntry), first("user", context.user, Impersonation)
    if not cluster.uses_tls:
        user = UserEntry()  # anyone on the network could read its credentials
    elif not user.has_credential:
        raise InvalidKubeconfig(f"the user {context.user} has no token, certificate, password or plugin")
    assert user_file
    return KubeContext(name, cluster, context.namespace, context.user, user, impersonation, user_file)


def default_namespace(context: KubeContext) -> str:
    """The namespace that kubectl uses without -n. In a Pod it is the Pod's, unless the context names one."""
    if not context.namespace and os.environ.get("KUBERNETES_SERVICE_HOST"):
        with suppress(OSError):
            mounted = _POD_NAMESPACE.read_text().strip()
            return os.environ.get("POD_NAMESPACE") or mounted or "default"
    return context.namespace or "default"


def _existing(wanted: str) -> list[Path]:
    names = [wanted] if os.access(wanted, os.F_OK) else filter(None, wanted.split(os.pathsep))
    return [path for name in names if (path := Path(name).expanduser()).exists()]


def _pod_context() -> KubeContext:
    from kubernetes.config import incluster_config

    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
    token, authority = incluster_config.SERVICE_TOKEN_FILENAME, incluster_config.SERVICE_CERT_FILENAME
    if not (host and port and os.access(authority, os.R_OK)):
        fix = "give the Pod a kubeconfig, or set automountServiceAccountToken"
        raise Failure(Problem("cannot use the pod's service account: it is not mounted", fix))
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    cluster = ClusterEntry.model_validate({"server": server, "certificate-authority": authority})
    return KubeContext("", cluster, user=UserEntry.model_validate({"tokenFile": token}))
