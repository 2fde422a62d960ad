"""Reads the API server's audit log, which shows who made each request."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from gitsync.model.objects import Json, dig
from gitsync.model.problems import Failure, Problem
from gitsync.sandbox.credentials import MARKER_USER

WRITE_VERBS = frozenset({"create", "update", "patch", "delete", "deletecollection"})
MARKER_SECONDS = 30

_AUDITED = ({"users": ["gitsync", "limited", MARKER_USER]}, {"userGroups": ["system:serviceaccounts"]})

# The first rule that matches decides. A watch is logged when it starts, all else when it is answered.
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
        *(
            {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"], **who}
            for who in _AUDITED
        ),
        *({"level": "Metadata", "omitStages": ["ResponseStarted"], **who} for who in _AUDITED),
    ],
}


@dataclass(frozen=True)
class AuditEntry:
    """One request. A field that does not apply, such as the core group's name, is an empty string."""

    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    uri: str
    code: int
    dry_run: bool

    @property
    def is_write(self) -> bool:
        return self.verb in WRITE_VERBS and not self.dry_run


@dataclass
class Audit:
    log: Path
    send_marker: Callable[[str], bool]  # requests a path as the marker user; False if the server is stopped

    def mark(self) -> int:
        """Returns a position in the log that is after every request answered so far."""
        start = self.log.stat().st_size
        return start + len(self._read_up_to_now(start))

    def since(self, mark: int, user: str = "gitsync") -> list[AuditEntry]:
        """Returns the requests made by `user`, or impersonating `user`, from `mark` to now."""
        events = map(json.loads, self._read_up_to_now(mark).splitlines())
        return [
            _entry(event)
            for event in events
            if user in (dig(event, "user", "username"), dig(event, "impersonatedUser", "username"))
        ]

    def _read_up_to_now(self, start: int) -> bytes:
        marker = f"/version?marker={secrets.token_hex(8)}"
        is_marked = self.send_marker(marker)
        deadline = time.monotonic() + MARKER_SECONDS
        with self.log.open("rb") as log:
            log.seek(start)
            text = log.read()
            if not is_marked:
                return text[: text.rfind(b"\n") + 1]
            while (found := text.find(marker.encode())) < 0 or (end := text.find(b"\n", found)) < 0:
                if time.monotonic() > deadline:
                    raise Failure(Problem(f"{self.log} does not show a request sent {MARKER_SECONDS} s ago"))
                time.sleep(0.002)
                text += log.read()
        return text[: end + 1]


def _entry(event: Json) -> AuditEntry:
    target = event.get("objectRef", {})
    return AuditEntry(
        verb=event["verb"],
        group=target.get("apiGroup", ""),
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        uri=event["requestURI"],
        code=dig(event, "responseStatus", "code") or 0,
        dry_run="dryRun" in parse_qs(urlsplit(event["requestURI"]).query),
    )
