"""What `gitsync check` reports. `-o json` prints these values."""

from __future__ import annotations

from gitsync.model.status import ApiModel, ErrorStatus, SkippedStatus

SKIPPED_BY_FLAG = "--skip names it"


class UncheckedKind(ApiModel):
    api_version: str | None  # both are None if the whole app could not be rendered
    kind: str | None
    objects: int
    reason: str


class AppCheck(ApiModel):
    app: str
    objects: int  # that a sync would apply, including the unchecked ones
    errors: list[ErrorStatus]
    warnings: list[ErrorStatus]
    unchecked: list[UncheckedKind]
    skipped: list[SkippedStatus]

    @property
    def has_doubts(self) -> bool:
        """Whether something may be wrong, apart from what the user chose to skip."""
        return bool(self.warnings) or any(kind.reason != SKIPPED_BY_FLAG for kind in self.unchecked)


class CommitCheck(ApiModel):
    valid: bool
    kubernetes_version: str
    errors: list[ErrorStatus]  # that belong to no app, such as those in the list of apps
    apps: list[AppCheck]
