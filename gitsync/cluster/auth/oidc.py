"""The `oidc` auth-provider: uses the kubeconfig's ID token, and renews it with the refresh token."""

from __future__ import annotations

import atexit
import base64
import json
import logging
import math
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote_plus, urlencode, urljoin

from gitsync.cluster.auth.credentials import Credential, NoCredential, bearer
from gitsync.cluster.auth.kubeconfig_edit import (
    Replacement,
    is_read_only,
    locked,
    provider_config,
    with_tokens,
)
from gitsync.cluster.auth.kubeconfig_format import InvalidKubeconfig
from gitsync.model.objects import Json
from gitsync.model.problems import Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.http_client import HttpReply, HttpRequest, NoReply, send
from gitsync.runtime.process import ProcessRunner

_TIMEOUT = 20.0
_SECONDS_TO_REFRESH_EARLY = 10.0  # as kubectl
_MOST_REDIRECTS = 5
_SECRETS = ("id-token", "refresh-token", "client-secret")
_PROCESSES = ProcessRunner()

# The process must not end between spending a refresh token and saving the next one.
_REFRESHING = threading.Lock()
atexit.register(_REFRESHING.acquire, timeout=2 * _TIMEOUT)

log = logging.getLogger(__name__)


class OidcLogin:
    """A source of credentials. Many issuers accept each refresh token once, and kubectl needs it too."""

    def __init__(self, config: Json, file: Path, user: str) -> None:
        self._config = config
        self._file = file
        self._user = user
        self._outdated: Json | None = None  # what the file still holds after a save has failed

    def __call__(self) -> Credential:
        for key in ("idp-issuer-url", "client-id"):
            if not self._config.get(key):
                raise NoCredential(Problem(f"the auth-provider oidc has no {key}", "add it to its config"))
        if self._needs_refresh():
            try:
                self._refresh()
            except (OSError, InvalidKubeconfig) as error:
                cause = getattr(error, "strerror", None) or error
                message = (
                    f"the ID token has expired, and a new one could not be saved in {self._file}: {cause}"
                )
                fix = "make the kubeconfig and its folder writable, or use an exec plugin"
                raise NoCredential(Problem(message, fix, transient=True)) from None
        token = str(self._config["id-token"])
        return Credential(bearer(token, "the ID token"), lifetime=_seconds_left(token))

    def _needs_refresh(self) -> bool:
        token = self._config.get("id-token")
        return not token or _seconds_left(str(token)) <= _SECONDS_TO_REFRESH_EARLY

    def _refresh(self) -> None:
        self._read_again()
        if not self._needs_refresh():
            return
        if not self._config.get("refresh-token"):
            raise _failed("the ID token has expired, and the kubeconfig has no refresh-token")
        issuer = self._config["idp-issuer-url"]
        with _authority_file(self._config) as ca_file:
            endpoint = _token_endpoint(str(issuer), ca_file)
            in_memory = is_read_only(self._file)
            with _REFRESHING, nullcontext() if in_memory else locked(self._file):
                self._read_again()
                if self._config.get("idp-issuer-url") != issuer:
                    raise _failed("the kubeconfig's OIDC issuer has just changed")
                if self._needs_refresh():
                    (self._exchange_in_memory if in_memory else self._exchange_and_save)(endpoint, ca_file)

    def _read_again(self) -> None:
        """Another program may have spent the refresh token that we hold, and saved the next one."""
        if (stored := provider_config(self._file, self._user)) != self._outdated:
            self._use(stored)

    def _use(self, config: Json) -> None:
        self._config = config
        secrets = [str(config[key]) for key in _SECRETS if config.get(key)]
        REDACTOR.remember(f"oidc {self._file} {self._user}", secrets)

    def _exchange_in_memory(self, endpoint: str, ca_file: Path | None) -> None:
        """For a read-only file, such as a mounted Secret. kubectl cannot refresh its login either."""
        stored, tokens = provider_config(self._file, self._user), _exchange(self._config, endpoint, ca_file)
        self._use(self._config | tokens)
        self._outdated = stored
        if tokens.get("refresh-token") not in (None, stored.get("refresh-token")):
            log.warning("%s is read-only, so its new refresh token is lost when gitsync ends", self._file)
        _require_id_token(tokens)

    def _exchange_and_save(self, endpoint: str, ca_file: Path | None) -> None:
        # Only a real replacement shows that one is possible. A file that is mounted by itself refuses it.
        with Replacement(self._file) as trial:
            trial.commit(self._file.read_bytes())
        stored = provider_config(self._file, self._user)
        with Replacement(self._file) as replacement:
            tokens = _exchange(self._config, endpoint, ca_file)
            self._use(self._config | tokens)
            try:
                replacement.commit(with_tokens(self._file.read_bytes(), self._user, tokens))
            except Exception as error:  # its text could quote the file
                self._outdated = stored
                cause = getattr(error, "strerror", None) or "it was changed meanwhile"
                log.warning(
                    "cannot save the new tokens in %s, so kubectl may need a login: %s", self._file, cause
                )
        _require_id_token(tokens)


def _require_id_token(tokens: Json) -> None:
    if "id-token" not in tokens:
        raise _failed("the OIDC issuer gave no id_token; the login must ask for the scope openid")


def _failed(cause: str) -> NoCredential:
    return NoCredential(Problem(cause, "check the auth-provider, or log in again", transient=True))


def _seconds_left(token: str) -> float:
    try:
        _, payload, _ = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(payload + "==")).get("exp", math.inf)) - time.time()
    except (ValueError, TypeError, AttributeError):
        raise _failed("the ID token is not a valid JWT") from None


@contextmanager
def _authority_file(config: Json) -> Iterator[Path | None]:
    data, path = config.get("idp-certificate-authority-data"), config.get("idp-certificate-authority")
    if not data:
        yield Path(str(path)) if path else None
        return
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        try:
            file.write(base64.b64decode(str(data)))
        except ValueError:
            raise _failed("idp-certificate-authority-data is not base64") from None
        yield Path(file.name)


def _ask(request: HttpRequest) -> HttpReply:
    try:
        return send(request, _PROCESSES, _TIMEOUT)
    except NoReply as error:
        raise _failed(f"cannot reach the OIDC issuer: {error}") from None


def _token_endpoint(issuer: str, ca_file: Path | None) -> str:
    url = f"{issuer.removesuffix('/')}/.well-known/openid-configuration"
    for _ in range(_MOST_REDIRECTS):
        reply = _ask(HttpRequest(url, ca_file=ca_file))
        if not reply.redirect:
            break
        url = urljoin(url, reply.redirect)
    if not (reply.is_ok and (endpoint := reply.json().get("token_endpoint"))):
        raise _failed(f"the OIDC issuer names no token_endpoint (HTTP {reply.status})")
    return str(endpoint)


def _exchange(config: Json, endpoint: str, ca_file: Path | None) -> dict[str, str]:
    """Spends the refresh token. Returns the new tokens, under their keys in the kubeconfig."""
    client, secret = str(config.get("client-id")), str(config.get("client-secret") or "")
    form = {"grant_type": "refresh_token", "refresh_token": config.get("refresh-token")}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    request = HttpRequest(endpoint, headers | {"Authorization": f"Basic {basic}"}, urlencode(form), ca_file)
    reply = _ask(request)
    if not (reply.is_ok or reply.is_transient):  # some issuers take the client's login only in the form
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        reply = _ask(replace(request, headers=headers, body=urlencode(form)))
    answer = reply.json()
    if not reply.is_ok:
        code = re.fullmatch("[a-z_]{1,40}", str(answer.get("error")))  # other text could quote a token
        raise _failed(
            f"the OIDC issuer refused the refresh token: {code[0] if code else f'HTTP {reply.status}'}"
        )
    found = {"id-token": answer.get("id_token"), "refresh-token": answer.get("refresh_token")}
    return {key: token for key, token in found.items() if token and isinstance(token, str)}
