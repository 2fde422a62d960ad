"""Plain summaries of one app, as a daemon would notice them."""

from datetime import UTC, datetime

from gitsync.config import AppSpec
from gitsync.model.files import Commit
from gitsync.model.status import AppSummary, CommitStatus, ErrorStatus, HoldStatus

A, B, C = "a" * 40, "b" * 40, "c" * 40
REPO = "https://git.example/team/shop.git"


def app(*notify, name="shop", repo=REPO):
    return AppSpec.model_validate({"repo": repo, "name": name, "notify": list(notify)})


def commit(sha, subject="Raise the limit"):
    return Commit(sha, "Ada", subject, datetime.now(UTC))


def summary(sync="Synced", health="Healthy", target=A, subject="Raise the limit", **fields):
    known = {
        "name": "shop",
        "repo": REPO,
        "ref": None,
        "path": ".",
        "namespace": "shop",
        "revision": target if sync == "Synced" else A,
        "target_commit": target and CommitStatus(**vars(commit(target, subject))),
        "object_count": 1,
        "errors": [],
    }
    return AppSummary(sync=sync, health=health, target=target, **known | fields)


def failed(target=B, message="no such field", count=1, **fields):
    error = ErrorStatus(file="web.yaml", line=3, object="Deployment/shop/web", message=message, fix=None)
    return summary("Failed", target=target, errors=[error] * count, **fields)


def degraded(target=A):
    return summary(health="Degraded", target=target, health_message="Deployment/shop/web: it crashes")


def held(target=B, id="1234"):
    hold = HoldStatus(
        id=id, reason="it prunes much", objects=["Secret/shop/db"], command="gitsync approve shop"
    )
    return summary("Held", target=target, held=hold)
