"""Sends an HTTP request with a deadline and a bounded reply. The caller decides about each redirect."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from gitsync.model.limits import MIB
from gitsync.model.objects import Json
from gitsync.runtime.process import ProcessError, ProcessLimits, ProcessRunner, network_variables
from gitsync.runtime.proxies import InvalidProxy, proxy_for

_WORKER = Path(__file__).with_name("http_worker.py")


@dataclass(frozen=True, repr=False)
class HttpRequest:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None  # with one, the request is a POST
    ca_file: Path | None = None  # trusted in addition to the system's CAs
    most_bytes: int = 4 * MIB  # a longer body is cut to one byte more than this


@dataclass(frozen=True, repr=False)
class HttpReply:
    status: int
    headers: Mapping[str, str]  # by lower-case name
    body: bytes

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_transient(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def redirect(self) -> str | None:
        return self.headers.get("location") if 300 <= self.status < 400 else None

    def json(self) -> Json:
        """The body as a JSON object, or an empty one if it is anything else."""
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}


class NoReply(Exception):
    """The request got no answer. The text says why."""

    @property
    def is_untrusted(self) -> bool:
        return bool(re.search(r"CERTIFICATE_VERIFY_FAILED|\[X509", str(self)))

    @property
    def is_plain_http(self) -> bool:
        """Whether the server answered a TLS handshake with something else."""
        return bool(re.search(r"WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|record layer failure", str(self)))


def send(request: HttpRequest, processes: ProcessRunner, timeout: float) -> HttpReply:
    """Raises NoReply."""
    asked = {
        **vars(request),
        "headers": {"User-Agent": "gitsync", **request.headers},
        "proxy": _proxy(request),
    }
    library = find_spec("urllib3")
    assert library
    folders = Path(str(library.origin)).parents[1], _WORKER.parents[2]
    command = [sys.executable, "-I", "-S", str(_WORKER), *map(str, folders)]
    limits = ProcessLimits(timeout, stderr_bytes=1024)
    try:
        printed = processes.run(
            command, limits, env=network_variables(), stdin=json.dumps(asked, default=str).encode()
        ).stdout
    except ProcessError as error:
        raise NoReply(f"the request {error}") from None
    except OSError as error:
        raise NoReply(f"the request could not start: {error.strerror}") from None
    line, _, body = printed.partition(b"\n")
    head = json.loads(line)
    if "error" in head:
        raise NoReply(head["error"])
    return HttpReply(head["status"], head["headers"], body)


def _proxy(request: HttpRequest) -> str | None:
    try:
        return proxy_for(request.url)
    except InvalidProxy as error:
        raise NoReply(str(error)) from None
    except ValueError:
        raise NoReply("its host or port is not valid") from None
