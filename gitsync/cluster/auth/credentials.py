"""What proves a user's identity to the API server."""

from __future__ import annotations

import math
import re
import ssl
import tempfile
from dataclasses import dataclass, field

from gitsync.cluster.errors import Unauthorized
from gitsync.model.problems import Problem


class NoCredential(Unauthorized):
    """The user's credential is not available now, so no request is sent."""


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)  # the value of that header
    key_pair: bytes = field(default=b"", repr=False)  # a client certificate and its key, as PEM
    lifetime: float = math.inf  # seconds from when it was fetched
    may_change: bool = False  # it is read from a file, which can be replaced at any time


def bearer(token: str, source: str) -> str:
    """Builds the Authorization header. It checks the token, since an HTTP library's error would quote it."""
    token = token.strip()
    if not re.fullmatch("[ -~]+", token):
        cause = "has characters that are not allowed in a token" if token else "is empty"
        raise NoCredential(Problem(f"{source} {cause}", "replace it with a valid token", transient=True))
    return f"Bearer {token}"


def key_pair(certificate: bytes, key: bytes, source: str) -> bytes:
    """Joins a certificate and its key. They do not match while their files are being replaced."""
    pair = certificate + b"\n" + key
    try:
        load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), pair)
    except OSError as error:
        message = f"cannot use the client certificate and key of {source}: {error.strerror}"
        fix = "check that both are PEM, match, and have no password"
        raise NoCredential(Problem(message, fix, transient=True)) from None
    return pair


def load_key_pair(tls: ssl.SSLContext, pair: bytes) -> None:
    """Loads the pair through a temporary file, since Python reads a key only from a file."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(pair)
        tls.load_cert_chain(file.name, password="")  # OpenSSL would otherwise ask on the terminal
