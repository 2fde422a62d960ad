"""Reads the operator's token and key files, and gives git the credentials for one server."""

from __future__ import annotations

import codecs
import os
import re
import shlex
import ssl
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from gitsync.config.sections import Anonymous, Auth
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR
from gitsync.sources.client import GitClient, GitError
from gitsync.sources.environment import Access, GitLogin
from gitsync.sources.faults import remote_failure
from gitsync.sources.remote import Remote

_TOKEN = "GITSYNC_GIT_TOKEN"

# The user name that a forge wants beside a token, by how the token starts.
_TOKEN_USERS = (
    (r"gh[pousr]_|github_pat_", "x-access-token"),
    (r"glcbt-", "gitlab-ci-token"),
    (r"ATATT", "x-bitbucket-api-token-auth"),
    (r"ATCTT", "x-token-auth"),
)
_ANY_USER = "oauth2"  # GitLab's OAuth tokens need this one; its other tokens, and Gitea's, take any
_DATA_CENTER_URL = re.compile(r"https?://.+/scm/[^/]+/[^/]+/?")

_CHECKED_HOST = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    f"GlobalKnownHostsFile={os.devnull}",
    "UpdateHostKeys=no",
    "ControlPath=none",  # a shared connection would skip the check
)
_ONLY_THIS_KEY = ("IdentitiesOnly=yes", "IdentityAgent=none", "PreferredAuthentications=publickey")


@contextmanager
def logged_in(git: GitClient, remote: Remote) -> Iterator[GitClient]:
    """A copy of the client that has the remote's credentials, which are read again for each use."""
    if remote.is_http:
        yield replace(git, access=Access(_login(remote), _trusted_ca(remote)))
    elif remote.is_ssh and remote.auth.known_hosts_file:
        key_file = remote.auth.ssh_key_file if remote.is_on_own_host else None
        with _ssh_command(remote.auth.known_hosts_file, key_file) as command:
            yield replace(git, access=Access(None, {"GIT_SSH_COMMAND": command, "GIT_SSH_VARIANT": "ssh"}))
    else:
        yield git


def list_remote(git: GitClient, remote: Remote, *patterns: str, **options: bool) -> bytes:
    """The output of `git ls-remote`. Raises Failure."""
    try:
        with logged_in(git, remote) as client:
            return client.run("ls-remote", *patterns, url=remote.url, **options)
    except GitError as error:
        raise remote_failure(remote, error) from None


def _login(remote: Remote) -> GitLogin | None:
    if not remote.is_on_own_host or (remote.top is not remote and remote.url_holds_secret):
        return remote.login
    top, auth = remote.top, remote.auth
    if auth.password_file:
        source = f"passwordFile {auth.password_file}"
        login = GitLogin(top.origin, auth.username or "", _text("passwordFile", auth.password_file))
    elif found := _token(auth, from_environment=not (top.url_holds_secret or isinstance(auth, Anonymous))):
        source, token = found
        login = _token_login(top, token)
    else:
        return top.login or remote.login
    REDACTOR.remember(f"{source} {login.username}", [login.password, f"{login.username}:{login.password}"])
    if re.search(r"[\x00-\x1f\x7f]", login.username + login.password):
        message = f"{source}, or its username, holds more than one line or a control character"
        raise Failure(Problem(message, "put only the token or password in it"))
    return login


def _token(auth: Auth, *, from_environment: bool) -> tuple[str, str] | None:
    """Returns where the token came from and the token itself, or None if there is no token."""
    if auth.token_file:
        return f"tokenFile {auth.token_file}", _text("tokenFile", auth.token_file).strip()
    if from_environment and (token := os.environ.get(_TOKEN, "").strip()):
        return _TOKEN, token
    if from_environment and (file := os.environ.get(f"{_TOKEN}_FILE")):
        return f"{_TOKEN}_FILE {file}", _text(f"{_TOKEN}_FILE", Path(file)).strip()
    return None


def _token_login(remote: Remote, token: str) -> GitLogin:
    in_url = remote.login.username if remote.login and not remote.url_holds_secret else None
    by_token = next((user for start, user in _TOKEN_USERS if re.match(start, token)), None)
    by_host = "x-token-auth" if remote.origin == "https://bitbucket.org" else None
    username = remote.auth.username or by_token or in_url or by_host
    login = GitLogin(remote.origin, username or _ANY_USER, token)
    # Bitbucket Data Center takes project and repository tokens only as Bearer. A GitLab group may be "scm".
    at_data_center = _DATA_CENTER_URL.fullmatch(remote.url) and not re.match(r"gl[a-z]+-", token)
    if not remote.auth.username and (token.startswith("BBDC-") or (at_data_center and not by_token)):
        return replace(login, as_bearer=True)
    return login


def _text(setting: str, file: Path) -> str:
    return read_key_lines(setting, file).decode(errors="surrogateescape").removesuffix("\n")


def _trusted_ca(remote: Remote) -> dict[str, str]:
    file = remote.auth.ca_file
    if not file or not remote.origin.startswith("https:"):
        return {}
    if b"CERTIFICATE-----" not in read_key_file("caFile", file):
        raise Failure(Problem(f"caFile {file} holds no PEM certificate", "save the CA's certificate as PEM"))
    variables = {"GIT_SSL_CAINFO": str(file)}
    if not remote.is_on_own_host and (public_cas := ssl.get_default_verify_paths().capath):
        variables["GIT_SSL_CAPATH"] = public_cas  # a submodule may well be on a public forge
    return variables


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


def read_key_file(setting: str, file: Path) -> bytes:
    """Reads a key or token file. Errors name `setting`, the configuration key that points at it."""
    try:
        content = file.read_bytes()
    except OSError as error:
        fix = "check the path, that its Secret is mounted, and that gitsync's user may read it"
        raise Failure(Problem(f"cannot read {setting} {file}: {error.strerror}", fix)) from None
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        raise Failure(Problem(f"{setting} {file} is empty", "fill it in, or remove the setting"))
    return content


def read_key_lines(setting: str, file: Path) -> bytes:
    """Reads a text file in the form that OpenSSH needs: no BOM, no CR, and a final newline."""
    content = read_key_file(setting, file)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's > writes
        content = content.decode("utf-16", errors="replace").encode()
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip(b"\r\n") + b"\n"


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
            raise Failure(Problem(message, fix, transient=True)) from None
        yield folder
