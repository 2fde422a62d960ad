"""Fetches the credential of a kubeconfig's user, and renews it before it expires."""

from __future__ import annotations

import base64
import copy
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from gitsync.cluster.auth.credentials import Credential, NoCredential, bearer, key_pair
from gitsync.cluster.auth.exec_plugin import TIMEOUT_ON_A_TERMINAL, run_plugin
from gitsync.cluster.auth.kubeconfig import KubeContext
from gitsync.cluster.auth.kubeconfig_format import AuthProviderEntry
from gitsync.cluster.auth.oidc import OidcLogin
from gitsync.model.problems import Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.cancellation import backoff

_SECONDS_BETWEEN_READS = 60.0
_SECONDS_TO_RENEW_EARLY = 60.0
_SHORTEST_USE = 1.0  # even if the credential has expired by our clock, which may be wrong
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
_LONGEST_FETCH = TIMEOUT_ON_A_TERMINAL + 5  # a plugin ends sooner; a file system or a provider may not
_SLOW = Problem("the kubeconfig's credential has not arrived yet", "try kubectl to see why", transient=True)

log = logging.getLogger(__name__)

# Blocks, and raises NoCredential.
CredentialSource = Callable[[], Credential]


def renewal_delay(credential: Credential) -> float:
    """The seconds after which to fetch a new credential."""
    delay = max(_SHORTEST_USE, credential.lifetime / 2, credential.lifetime - _SECONDS_TO_RENEW_EARLY)
    return min(delay, _SECONDS_BETWEEN_READS) if credential.may_change else delay


class CredentialCache:
    """Holds the credential for all threads, and renews it in the background, one fetch at a time."""

    def __init__(self, source: CredentialSource, server: str) -> None:
        self._source = source
        self._server = server
        self._changed = threading.Condition()
        self._credential: Credential | None = None
        self._renew_at = self._expires_at = -math.inf  # by the wall clock, which runs while a laptop sleeps
        self._fetcher: threading.Thread | None = None
        self._next_attempt_at = -math.inf
        self._failures = 0
        self._problem = _SLOW

    def get(self, timeout: float | None = None) -> Credential:
        """Returns a valid credential, or raises NoCredential so that no request is sent anonymously."""
        with self._changed:
            if time.time() >= self._renew_at and time.monotonic() >= self._next_attempt_at:
                self._next_attempt_at = time.monotonic() + _LONGEST_FETCH
                self._fetcher = threading.Thread(target=self._fetch, name="credentials", daemon=True)
                self._fetcher.start()
            if time.time() >= self._expires_at:
                self._credential = None
            self._changed.wait_for(lambda: self._credential or not self._fetcher, timeout or _LONGEST_FETCH)
            if self._credential is None:
                raise NoCredential(self._problem)
            return self._credential

    def discard(self, refused: Credential) -> None:
        """Makes the next `get` wait for a new one."""
        with self._changed:
            if self._credential is refused:
                self._renew_at = self._expires_at = -math.inf

    def _fetch(self) -> None:
        result: Credential | Problem
        try:
            result = self._source()
        except NoCredential as failure:
            result = failure.problems[0]
        except Exception as error:  # its text could quote a credential
            result = replace(_SLOW, message=f"cannot get the kubeconfig's credential: {type(error).__name__}")
        with self._changed:
            if self._fetcher is threading.current_thread():  # otherwise this fetch hung, and was replaced
                self._fetcher = None
                if isinstance(result, Credential):
                    self._keep(result)
                else:
                    self._note_failure(result)
                self._changed.notify_all()

    def _keep(self, credential: Credential) -> None:
        REDACTOR.remember(f"credential for {self._server}", credential.authorization.split()[-1:])
        self._credential, self._problem, self._failures = credential, _SLOW, 0
        self._renew_at = time.time() + renewal_delay(credential)
        self._expires_at = time.time() + max(_SHORTEST_USE, credential.lifetime)
        self._next_attempt_at = -math.inf

    def _note_failure(self, problem: Problem) -> None:
        if self._credential and problem != self._problem:  # with none, the failed requests report it
            log.warning("keeping the current credential for now: %s", problem.message)
        pause = backoff(self._failures, first=_FIRST_RETRY, longest=_LONGEST_RETRY)
        self._problem, self._failures = problem, self._failures + 1
        self._next_attempt_at = time.monotonic() + pause


def source_for(context: KubeContext) -> CredentialSource:
    """Chooses the source. As in kubectl, a plugin runs only if there is no token, password or certificate."""
    user = context.user
    if user.exec and not (user.has_token or user.username or user.has_certificate):
        return partial(run_plugin, user.exec, context.cluster)
    return _StoredCredential(context)


class _StoredCredential:
    """Reads a credential from the kubeconfig, or from the files that it names."""

    def __init__(self, context: KubeContext) -> None:
        self._user = user = context.user
        self._has_read_token_file = False
        self._provider = None if user.has_token or user.username else _provider_source(context)

    def __call__(self) -> Credential:
        user, pair = self._user, b""
        if user.has_certificate:
            certificate = user.client_certificate_data or _read(user.client_certificate)
            pair = key_pair(certificate, user.client_key_data or _read(user.client_key), "the kubeconfig")
        login = self._provider() if self._provider else Credential(self._authorization())
        may_change = any((user.token_file, user.client_certificate, user.client_key, login.may_change))
        return replace(login, key_pair=pair, may_change=may_change)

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
        if user.username:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return ""


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        fix = "check the path in the kubeconfig, or that its volume is mounted"
        message = f"cannot read the credential in {path}: {error.strerror}"
        raise NoCredential(Problem(message, fix, transient=True)) from None


def _provider_source(context: KubeContext) -> CredentialSource | None:
    provider = context.user.auth_provider
    if provider and provider.name == "oidc":
        return OidcLogin(provider.config, context.user_file, context.user_name)
    # A copy, since the library keeps the token that it has refreshed in the entry.
    return partial(_gcp_credential, copy.deepcopy(provider)) if provider else None


def _gcp_credential(provider: AuthProviderEntry) -> Credential:
    """Gets the token of an older Google login from the Kubernetes library."""
    from kubernetes.client.configuration import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    if provider.name != "gcp":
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
    except Exception as error:  # the library raises many types, and their text may quote a token
        message = f"cannot get {source}: {type(error).__name__}"
        raise NoCredential(Problem(message, "log in again", transient=True)) from None
    return Credential(bearer(token, source), may_change=True)
