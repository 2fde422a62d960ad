"""Gets a credential from a kubeconfig's exec plugin, by the protocol that kubectl uses."""

from __future__ import annotations

import atexit
import base64
import json
import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal

import yaml
from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from gitsync.cluster.auth.credentials import Credential, NoCredential, bearer, key_pair
from gitsync.cluster.auth.kubeconfig_format import ClusterEntry, ExecEntry, document_in, first_mistake
from gitsync.model.limits import MIB
from gitsync.model.objects import Json
from gitsync.model.problems import Problem
from gitsync.model.redact import MASK, REDACTOR, Redactor
from gitsync.runtime.process import ProcessError, ProcessLimits, ProcessRunner

TIMEOUT = 30.0
TIMEOUT_ON_A_TERMINAL = 120.0  # a person may have to log in
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_LONGEST_ERROR = 500
_SECRET_WORD = r"token|secret|passw|key|credential"
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
# A plugin can print a token that we have never seen, so whatever looks like one is hidden.
_LIKELY_SECRETS = re.compile(
    rf"""
    (?P<label>
        (?:{_SECRET_WORD}) \w{{0,20}} (?: = | ["']\s*:\s* ) ["']?  # in a query or in JSON
        | \b (?:bearer|basic|token:|key:) \s+ (?=\S{{16}})
        | (?:password|secret): \s+
    ) [^\s"',&]+
    | (?<![\w+=.~-]) (?=[\w+=.~-]*\d) (?=[\w+=.~-]*[a-z]) [\w+=.~-]{{20,}}  # long, with letters and digits
    | (?<![\w+/=]) (?-i: (?=[\w+/]*[A-Z]{{2}}) (?=[\w+/]*\d) [A-Za-z\d+/]{{32,}} =* )  # base64
    """,
    re.IGNORECASE | re.VERBOSE,
)

_PLUGINS = ProcessRunner()
atexit.register(_PLUGINS.kill_running)


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Status(_Reply):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None


class _ExecCredential(_Reply):
    api_version: str
    kind: Literal["ExecCredential"]
    status: _Status


def run_plugin(plugin: ExecEntry, cluster: ClusterEntry) -> Credential:
    """Runs the plugin and returns its credential. Raises NoCredential, which never quotes its stdout."""
    name = f"the credential plugin {Path(plugin.command).name}"
    has_terminal = os.isatty(2)
    is_interactive = has_terminal and os.isatty(0) and plugin.interactive_mode != "Never"
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise NoCredential(Problem(f"{name} needs a terminal", "use a login that asks nothing"))
    environment = {**os.environ, **{variable.name: variable.value for variable in plugin.env}}
    # A plugin that exits by itself may leave a browser or an agent running.
    limits = ProcessLimits(
        TIMEOUT_ON_A_TERMINAL if has_terminal else TIMEOUT, MIB, kill_children="if stopped"
    )
    try:
        request = _request(plugin, cluster, is_interactive=is_interactive)
        output = _PLUGINS.run(
            [plugin.command, *plugin.args],
            limits,
            env=environment | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if is_interactive else b"",
            on_terminal=has_terminal,
        )
    except OSError as error:
        fix = plugin.install_hint or "install it, or correct the command in the kubeconfig"
        is_lasting = isinstance(error, FileNotFoundError | PermissionError)
        raise NoCredential(
            Problem(f"{name} cannot be started: {error}", fix, transient=not is_lasting)
        ) from None
    except ProcessError as error:
        said = without_secrets(error.stderr, _known_secrets(plugin.args, environment, error.stdout))
        raise _failed(f"{name} {error}" + (f": {said}" if said else "")) from None
    return _credential_in(output.stdout, plugin, name)


def _failed(cause: str) -> NoCredential:
    return NoCredential(Problem(cause, "run it by hand to see why, or log in again", transient=True))


def _request(plugin: ExecEntry, cluster: ClusterEntry, *, is_interactive: bool) -> Json:
    spec: Json = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        fields = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(cluster.authority()).decode(),
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
            "config": next((e.extension for e in cluster.extensions if e.name == _CLUSTER_EXTENSION), None),
        }
        spec["cluster"] = {key: value for key, value in fields.items() if value}
    return {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}


def _credential_in(output: bytes, plugin: ExecEntry, name: str) -> Credential:
    try:
        reply = _ExecCredential.model_validate(document_in(output))
    except ValidationError as error:
        raise _failed(f"{name} printed no ExecCredential: {first_mistake(error)}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise _failed(f"{name} printed no ExecCredential: its output is neither JSON nor YAML") from None
    if reply.api_version != plugin.api_version:
        raise _failed(f"{name} answered in another apiVersion than the kubeconfig's {plugin.api_version}")
    status, expiry = reply.status, reply.status.expiration_timestamp
    certificate, key = (
        (status.client_certificate_data or "").encode(),
        (status.client_key_data or "").encode(),
    )
    if not (status.token or certificate or key):
        raise _failed(f"{name} gave neither a token nor a client certificate")
    return Credential(
        bearer(status.token, f"the token of {name}") if status.token else "",
        key_pair(certificate, key, name) if certificate or key else b"",
        expiry.timestamp() - time.time() if expiry else math.inf,
    )


def _known_secrets(args: Sequence[str], environment: Mapping[str, str], output: bytes) -> list[str]:
    """The values that the plugin was given or has printed under a name such as `token`."""
    flags = [(flag, value) for flag, value in pairwise(args) if flag.startswith("-") and "=" not in flag]
    named = [*environment.items(), *flags, *(arg.partition("=")[::2] for arg in args)]
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        named += json.loads(output.decode(errors="replace"))["status"].items()
    return [str(value) for name, value in named if _SECRET_NAME.search(name)]


def without_secrets(text: str, known: Sequence[str]) -> str:
    """The end of the text on one line, with known and likely secrets masked."""
    # A known secret may be a word such as `password`, which is also the label of an unknown one.
    labelled = [
        each[0].removeprefix(each["label"]) for each in _LIKELY_SECRETS.finditer(text) if each["label"]
    ]
    line = " ".join(Redactor.of(labelled).mask(REDACTOR.mask(Redactor.of(known).mask(text))).split())
    line = _LIKELY_SECRETS.sub(lambda match: (match["label"] or "") + MASK, line)
    return REDACTOR.text(line)[-_LONGEST_ERROR:]
