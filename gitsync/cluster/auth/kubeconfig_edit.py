"""Saves an auth-provider's new tokens in the kubeconfig, atomically and under kubectl's lock."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from gitsync.cluster.auth.kubeconfig_format import InvalidKubeconfig, KubeconfigFile, UserEntry, document_in
from gitsync.model.objects import Json

SECONDS_TO_WAIT_FOR_THE_LOCK = 5.0
_OUR_LOCK = b"gitsync\n"
_ROOM_FOR_TOKENS = 64 * 1024


def provider_config(file: Path, user: str) -> Json:
    """The user's `auth-provider.config` as it is on disk now. Raises OSError or InvalidKubeconfig."""
    if not stat.S_ISREG(file.stat().st_mode):  # opening a pipe again could block
        raise OSError(errno.EINVAL, "it is not a regular file")
    parsed = KubeconfigFile.parse(file.read_bytes(), file)
    provider = ("user", user) in parsed.entries and parsed.entry("user", user, UserEntry).auth_provider
    if not provider:
        raise InvalidKubeconfig(f"the user {user} has no auth-provider any more")
    return provider.config


def is_read_only(file: Path) -> bool:
    return not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK))


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Holds FILE.lock, as kubectl does while it writes. Raises OSError."""
    with ExitStack() as stack:
        # kubectl locks the name that it was given, which may be a symlink.
        for name in sorted({file.parent.resolve() / file.name, file.resolve()}):
            lock = Path(f"{name}.lock")
            deadline = time.monotonic() + SECONDS_TO_WAIT_FOR_THE_LOCK
            while (descriptor := _take(lock)) is None:
                if time.monotonic() > deadline:
                    raise OSError(errno.EEXIST, f"{lock} exists; remove it if no kubectl is running")
                time.sleep(0.05)
            stack.callback(os.close, descriptor)
            stack.callback(lock.unlink, missing_ok=True)
        yield


def _take(lock: Path) -> int | None:
    """Creates the lock, or takes over one that a killed gitsync left. It never takes one of kubectl's."""
    try:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return _take_over(lock)
    with suppress(OSError):  # the lock holds without this, but could not be taken over
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.write(descriptor, _OUR_LOCK)
    return descriptor


def _take_over(lock: Path) -> int | None:
    with suppress(OSError), lock.open("r+b") as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if held.read() == _OUR_LOCK and os.path.samestat(os.fstat(held.fileno()), lock.stat()):
            return os.dup(held.fileno())
    return None


class Replacement:
    """A temporary file that takes the place of another, with its mode and owner. Methods raise OSError."""

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()

    def __enter__(self) -> Replacement:
        """Reserves the space, so that a full disk shows now."""
        old = self._file.stat()
        with ExitStack() as stack:
            descriptor, name = tempfile.mkstemp(prefix=f".{self._file.name}.", dir=self._file.parent)
            self._staged = Path(name)
            stack.callback(self._staged.unlink, missing_ok=True)
            self._stream = stack.enter_context(os.fdopen(descriptor, "wb"))
            os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            self._stream.write(bytes(old.st_size + _ROOM_FOR_TOKENS))
            self._stream.flush()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def commit(self, content: bytes) -> None:
        self._stream.seek(0)
        self._stream.write(content)
        self._stream.truncate()
        os.fsync(self._stream.fileno())
        self._staged.replace(self._file)


def with_tokens(content: bytes, user: str, tokens: Mapping[str, str]) -> bytes:
    """The kubeconfig with these keys set in the user's provider. Its comments and layout stay if they can."""
    wanted = document_in(content)
    entry = next(item for item in wanted["users"] if str(item.get("name")) == user)
    entry["user"]["auth-provider"]["config"].update(tokens)
    # An edit of the text can fail, as with YAML's merge keys, so its result is checked.
    with suppress(yaml.YAMLError, ValueError, LookupError):
        text = content.decode()
        for key, value in tokens.items():
            text = _with_value(text, user, key, value)
        if document_in(text.encode()) == wanted:
            return text.encode()
    return yaml.safe_dump(wanted, sort_keys=False).encode()


def _with_value(text: str, user: str, key: str, value: str) -> str:
    root = next(yaml.compose_all(text.replace("\t", " "), yaml.SafeLoader))  # JSON may be indented with tabs
    entry = {_fields(item)["name"].value: item for item in _fields(root)["users"].value}[user]
    config = _fields(_fields(_fields(entry)["user"])["auth-provider"])["config"]
    if old := _fields(config).get(key):
        start = old.start_mark.index
        end = start + len(text[start : old.end_mark.index].rstrip())
        return text[:start] + (" " if start == end else "") + json.dumps(value) + text[end:]
    first = config.value[0][0].start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    name, separator = (json.dumps(key), ", ") if config.flow_style else (key, newline + " " * first.column)
    return f"{text[: first.index]}{name}: {json.dumps(value)}{separator}{text[first.index :]}"


def _fields(mapping: Any) -> dict[str, Any]:
    return {key.value: value for key, value in mapping.value}
