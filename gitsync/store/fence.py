"""In whose name an app is run, and so what may be written for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from gitsync.cluster.errors import Unreachable, webhook_is_down
from gitsync.model.problems import Problem

_ADMISSION_API = "/apis/admissionregistration.k8s.io/"


class Tenure(Protocol):
    identity: str

    def writing(self, path: str) -> AbstractContextManager[None]:
        """Surrounds the sending of a write. Raises Failure where there must be none."""


def may_mend(path: str, obstacle: str) -> bool:
    """A dead webhook can refuse Leases and records too, and a commit must still be able to mend it.

    It stops every replica alike, and those that mend it at once write the same.
    """
    return webhook_is_down(obstacle) and path.startswith(_ADMISSION_API)


class Mender:
    """For an app that a dead webhook keeps us from holding."""

    def __init__(self, obstacle: str = "") -> None:
        self.identity = ""
        self.obstacle = obstacle

    @contextmanager
    def writing(self, path: str) -> Iterator[None]:
        if not may_mend(path, self.obstacle):
            raise Unreachable(Problem(f"the app cannot be held: {self.obstacle}", transient=True))
        yield
