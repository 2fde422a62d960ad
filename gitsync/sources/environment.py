"""Builds git's environment: what it inherits from the user, and what gitsync overrides."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gitsync.runtime.process import network_variables

# These point git at another repository, change what it does there, or make it print credentials.
# Other GIT_ variables stay: ssh, TLS and the user's credential helpers depend on them.
# gitsync's and sops's own variables hold secrets that are none of git's business.
_UNWANTED = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|INDEX_FILE|NAMESPACE|(INTERNAL_SUPER_)?PREFIX"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|GRAFT_FILE|SHALLOW_FILE"
    r"|REPLACE_REF_BASE|CEILING_DIRECTORIES|TEMPLATE_DIR|CONFIG|CONFIG_PARAMETERS|DEFAULT_HASH"
    r"|ALLOW_PROTOCOL|PROTOCOL|PROTOCOL_FROM_USER|\w+_PATHSPECS|TRACE\w*|CURL_VERBOSE)"
    r"|(GITSYNC|SOPS)_.*"
)

_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # empty also overrides core.askPass
    "SSH_ASKPASS": "false",  # ssh has no terminal to ask on either, in a session of its own
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DEFAULT_REF_FORMAT": "files",  # the cache locks and dates its refs as files
}

_CONFIG = (
    ("credential.interactive", "false"),
    ("protocol.ext.allow", "never"),
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", ""),
    ("core.logAllRefUpdates", "false"),
    ("core.fsync", "none"),  # a cache that a power cut damages is rebuilt
    ("core.looseCompression", "0"),  # a fetch copies each object that the server sent a change to
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("fetch.writeCommitGraph", "false"),
    ("fetch.unpackLimit", "1"),  # one pack a fetch, so that counting packs tells when to tidy
    ("transfer.unpackLimit", "1"),
)

# A URL with only a user name holds either a token or the name to ask the user's own helpers about.
# They are asked from in here, so that git never hands them the URL's credentials to store.
_LOGIN_HELPER = """!answer() {
    test "$1" = get || return 0
    printf 'username=%s\\npassword=%s\\n' "$GIT_LOGIN_USERNAME" "$GIT_LOGIN_PASSWORD"
    test -z "$GIT_LOGIN_PASSWORD" || return 0
    { cat; printf 'username=%s\\n' "$GIT_LOGIN_USERNAME"; } |
        GIT_CONFIG_COUNT=$GIT_LOGIN_CONFIG_COUNT git credential fill 2>/dev/null || true
}; answer"""


@dataclass(frozen=True)
class GitLogin:
    origin: str  # scheme://host:port, the only place that is given these
    username: str = field(repr=False)
    password: str = field(repr=False)
    as_bearer: bool = False

    @property
    def header(self) -> str | None:
        """The Authorization header, for a login that git would not take from a credential helper."""
        if self.as_bearer:
            return f"Bearer {self.password}"
        if self.username:
            return None
        return f"Basic {base64.b64encode(os.fsencode(f':{self.password}')).decode()}"


@dataclass(frozen=True)
class Access:
    """The credentials and settings that git needs for one server."""

    login: GitLogin | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    config: tuple[tuple[str, str], ...] = ()
    inherits_environment: bool = True


def isolated_access(home: Path, protocol: str) -> Access:
    """Access by one protocol only, with no redirects, credentials or Git configuration of the user's."""
    variables = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),  # it has no .gitconfig and no .netrc
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ALLOW_PROTOCOL": protocol,
        "LC_ALL": "C",
    }
    config = (("http.followRedirects", "false"),)
    return Access(None, variables | network_variables(), config, inherits_environment=False)


def unwanted_variables(access: Access) -> list[str]:
    """The names of our environment variables that git must not inherit."""
    if access.inherits_environment:
        return [name for name in os.environ if _UNWANTED.fullmatch(name) and name not in access.variables]
    return sorted(os.environ.keys() - overrides(access).keys() - {""})


def overrides(access: Access) -> dict[str, str]:
    """Variables to add to the inherited ones. Unlike arguments, they are not in the process list."""
    inherited = os.environ.get("GIT_CONFIG_COUNT", "") if access.inherits_environment else ""
    first = int(inherited) if inherited.isdecimal() else 0
    variables = {**_VARIABLES, **access.variables}
    config = [*_CONFIG, *access.config]
    login = access.login
    if login and login.header:
        # git would go on sending the header to wherever it was redirected.
        config.append((f"http.{login.origin}.extraHeader", f"Authorization: {login.header}"))
        config.append((f"http.{login.origin}.followRedirects", "false"))
    elif login:
        variables["GIT_LOGIN_USERNAME"] = login.username
        variables["GIT_LOGIN_PASSWORD"] = login.password
        variables["GIT_LOGIN_CONFIG_COUNT"] = str(first + len(config))
        helper = f"credential.{login.origin}.helper"
        config += [(helper, ""), (helper, _LOGIN_HELPER)]  # the empty value clears the list
    for index, (key, value) in enumerate(config, first):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables | {"GIT_CONFIG_COUNT": str(first + len(config))}
