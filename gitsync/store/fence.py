"""The write fence: every write for an app passes it, so that only the app's holder changes the cluster."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from gitsync.cluster.errors import Unreachable, webhook_is_down
from gitsync.model.problems import Problem
from gitsync.store.lease import Lease

_ADMISSION_API = "/apis/admissionregistration.k8s.io/"


@dataclass(frozen=True)
class WriteFence:
    """Allows writes while the Lease is valid.

    There is one exception. A webhook that is down can refuse the Lease too, and a commit must still be able
    to fix that webhook. So admission objects may be written then. That is safe, because the webhook stops
    every replica alike, and those that fix it at the same time write the same.
    """

    lease: Lease | None
    obstacle: str = field(default="", compare=False)  # why there is no Lease

    @classmethod
    def for_recovery(cls, problem: Problem) -> WriteFence | None:
        """Returns a fence with no Lease, if a dead webhook is the reason why an app cannot be held."""
        return cls(None, problem.message) if webhook_is_down(problem.message) else None

    @property
    def identity(self) -> str:
        return self.lease.identity if self.lease else ""

    def writing(self, path: str) -> AbstractContextManager[None]:
        """Surrounds one write. Raises Failure if it is not allowed."""

        def is_exempt(obstacle: str) -> bool:
            return path.startswith(_ADMISSION_API) and webhook_is_down(obstacle)

        if self.lease:
            return self.lease.writing(is_exempt)
        if not is_exempt(self.obstacle):
            raise Unreachable(Problem(f"the app cannot be held: {self.obstacle}", transient=True))
        return nullcontext()
