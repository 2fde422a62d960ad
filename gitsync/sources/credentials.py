"""Chooses the credentials for one server, and gives them to git."""

from __future__ import annotations

import os
import re
import shlex
import ssl
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from gitsync.config.sections import Anonymous, Auth
from gitsync.credentials.files import checked_ca_file, read_key_lines, read_key_text
from gitsync.credentials.github import token_was_refused
from gitsync.credentials.login import ANY_USER, SourceLogin, user_for_token
from gitsync.credentials.lookup import login_in_files, login_of
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.process import ProcessRunner
from gitsync.runtime.proxies import is_in_no_proxy
from gitsync.sources.client import GitClient, GitError
from gitsync.sources.environment import GitLogin
from gitsync.sources.faults import is_refusal
from gitsync.sources.remote import Remote

_TOKEN = "GITSYNC_GIT_TOKEN"

_DATA_CENTER_URL = re.compile(r"https?://.+/scm/[^/]+/[^/]+/?")

_CHECKED_HOST = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    f"GlobalKnownHostsFile={os.devnull}",
    "UpdateHostKeys=no",
    "ControlPath=none",  # a shared connection would skip the check
)
_ONLY_THIS_KEY = ("IdentitiesOnly=yes", "IdentityAgent=none", "PreferredAuthentications=publickey")


class NoTemporaryFolder(Failure):
    """TMPDIR is read-only or full."""


@contextmanager
def logged_in(git: GitClient, remote: Remote) -> Iterator[GitClient]:
    """A copy of the client that has the credentials for `remote.connected`. They are read for each use."""
    remote = remote.connected
    entry = remote.login_entry

    def having(variables: Mapping[str, str], login: GitLogin | None = None) -> GitClient:
        # git would offer the login again after a redirect on the same host, even outside the prefix.
        # The first key outranks any in the user's configuration, and the second holds for any URL.
        keys = f"http.{remote.url}.followRedirects", "http.followRedirects"
        config = tuple((key, "false") for key in keys if entry and login)
        access = git.access
        variables = {**access.variables, **variables}
        return replace(
            git, access=replace(access, login=login, variables=variables, config=access.config + config)
        )

    if remote.is_http:
        try:
            yield having(_trusted_ca(remote) | _without_proxy(remote), _login(remote, git.processes))
        except GitError as error:
            if is_refusal(error):
                token_was_refused(entry)
            raise
    elif remote.is_ssh and (known_hosts_file := _setting(remote, lambda auth: auth.known_hosts_file)):
        own_key = remote.auth.ssh_key_file if remote.is_on_own_host else None
        with _ssh_command(known_hosts_file, entry.ssh_key_file if entry else own_key) as command:
            yield having({"GIT_SSH_COMMAND": command, "GIT_SSH_VARIANT": "ssh"})
    else:
        yield git


def _setting(remote: Remote, of: Callable[[Auth], Path | None]) -> Path | None:
    """A file from `auth` or from the matching entry. `auth` comes first only for the app's own repository."""
    own, listed = of(remote.auth), of(remote.entry) if remote.entry else None
    is_own = remote.is_on_own_host and not remote.is_submodule and not remote.login_entry
    return (own or listed) if is_own else (listed or own)


def _login(remote: Remote, processes: ProcessRunner) -> GitLogin | None:
    if (entry := remote.login_entry) and (login := login_of(entry, remote.url, processes)):
        return _git_login(remote, login)
    if not remote.is_on_own_host or (remote.top is not remote and remote.url_holds_secret):
        return remote.login
    top = remote.top
    login = login_in_files(remote.auth)
    if not (login or top.url_holds_secret or isinstance(remote.auth, Anonymous)):
        login = _login_in_environment(remote.auth.username)
    return _git_login(top, login) if login else top.login or remote.login


def _login_in_environment(username: str | None) -> SourceLogin | None:
    if token := os.environ.get(_TOKEN, "").strip():
        return SourceLogin(_TOKEN, username, token).checked()
    if file := os.environ.get(f"{_TOKEN}_FILE"):
        token = read_key_text(f"{_TOKEN}_FILE", Path(file)).strip()
        return SourceLogin(f"{_TOKEN}_FILE {file}", username, token).checked()
    return None


def _git_login(remote: Remote, login: SourceLogin) -> GitLogin:
    if login.is_identity_token:
        message = f"{login.source} has an identity token, which only a registry takes"
        raise Failure(Problem(message, f"give {remote.url} a token or a password"))
    if login.username:
        return GitLogin(remote.origin, login.username, login.password)
    token = login.password
    in_url = remote.login.username if remote.login and not remote.url_holds_secret else None
    by_token = user_for_token(token)
    by_host = "x-token-auth" if remote.origin == "https://bitbucket.org" else None
    named = replace(login, username=by_token or in_url or by_host or ANY_USER).checked()
    # Bitbucket Data Center takes project and repository tokens only as Bearer. A GitLab group may be "scm".
    at_data_center = _DATA_CENTER_URL.fullmatch(remote.url) and not re.match(r"gl[a-z]+-", token)
    as_bearer = token.startswith("BBDC-") or bool(at_data_center and not by_token)
    return GitLogin(remote.origin, named.username or "", token, as_bearer)


def _trusted_ca(remote: Remote) -> dict[str, str]:
    file = _setting(remote, lambda auth: auth.ca_file)
    if not file or not remote.origin.startswith("https:"):
        return {}
    variables = {"GIT_SSL_CAINFO": str(checked_ca_file(file))}
    if not remote.is_on_own_host and (public_cas := ssl.get_default_verify_paths().capath):
        variables["GIT_SSL_CAPATH"] = public_cas  # a submodule may well be on a public forge
    return variables


def _without_proxy(remote: Remote) -> dict[str, str]:
    """Spells out a host that NO_PROXY covers, since git knows no ports or `*.`, and an older one no CIDRs."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    with suppress(ValueError):  # git explains a bad address
        if listed != "*" and is_in_no_proxy(remote.url):
            return {"no_proxy": f"{urlsplit(remote.url).hostname},{listed}"}
    return {}


@contextmanager
def _ssh_command(known_hosts_file: Path, key_file: Path | None) -> Iterator[str]:
    """Builds the ssh command. It uses copies, as ssh refuses a mounted key that its group can read."""
    originals = {"knownHostsFile": known_hosts_file} | ({"sshKeyFile": key_file} if key_file else {})
    copies = {setting: read_key_lines(setting, file) for setting, file in originals.items()}
    if key_file:
        REDACTOR.remember(f"sshKeyFile {key_file}", [copies["sshKeyFile"].decode(errors="replace")])
        if b"PRIVATE KEY-----" not in copies["sshKeyFile"]:
            fix = "name the private key, not the .pub file, in OpenSSH or PEM format"
            raise Failure(Problem(f"sshKeyFile {key_file} is not a private key", fix))
    with private_folder(copies) as folder:
        command = ["ssh"]
        options = [*_CHECKED_HOST, _path_option("UserKnownHostsFile", folder / "knownHostsFile")]
        if key_file:
            command += ["-F", os.devnull]  # the user's config could add other keys
            options += [*_ONLY_THIS_KEY, _path_option("IdentityFile", folder / "sshKeyFile")]
        try:
            yield shlex.join([*command, *(f"-o{option}" for option in options)])
        except GitError as error:
            said = error.stderr  # a copy's random name would make each poll's error a new one
            for setting, file in originals.items():
                said = said.replace(str(folder / setting), str(file))
            raise GitError(said) from None


def _path_option(name: str, path: Path) -> str:
    return f'{name}="{str(path).replace("%", "%%")}"'


@contextmanager
def private_folder(files: Mapping[str, bytes]) -> Iterator[Path]:
    """A temporary folder with these files, which no other user can read."""
    with ExitStack() as stack:
        try:
            made = tempfile.TemporaryDirectory(prefix="gitsync-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(made))
            for name, content in files.items():
                (folder / name).touch(0o600)
                (folder / name).write_bytes(content)
        except OSError as error:
            fix = "point TMPDIR at a writable folder with free space"
            message = f"cannot write a temporary file: {error.strerror}"
            raise NoTemporaryFolder(Problem(message, fix, transient=True)) from None
        yield folder
