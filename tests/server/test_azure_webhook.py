"""Azure DevOps's service hooks, which are not signed and name only the repository's HTTPS address."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from gitsync.config.addresses import is_same_repository
from gitsync.server.webhook import repository_key, webhook_router

SECRET = "a:sécret"
PUSHED = "https://dev.azure.com/Acme/My%20Shop/_git/deploy"
OURS, OTHER = "git@ssh.dev.azure.com:v3/acme/My%20Shop/deploy", "https://dev.azure.com/acme/blog/_git/deploy"
PUSH = {"eventType": "git.push", "publisherId": "tfs", "resource": {"repository": {"remoteUrl": PUSHED}}}


@pytest.fixture
def post(monkeypatch):
    def on_push(matches):
        return sum(map(matches, (OURS, OTHER)))

    monkeypatch.setenv("GITSYNC_WEBHOOK_SECRET", SECRET)
    app = FastAPI()
    app.include_router(webhook_router(on_push, max_body=4096))
    return lambda payload=PUSH, **options: TestClient(app).post("/webhook", json=payload, **options)


@pytest.mark.parametrize(
    "login",
    [
        lambda secret: {"auth": ("anyone", secret)},
        lambda secret: {"auth": ("", secret)},
        lambda secret: {"headers": {"X-Gitsync-Token": secret.encode()}},
        lambda secret: {"headers": {"Authorization": f"Bearer {secret}".encode()}},
    ],
)
def test_a_push_polls_its_repository_only_with_the_right_secret(post, login):
    assert post(**login(SECRET)).json() == {"polled": 1}
    assert [post(**login(wrong)).status_code for wrong in ("", "wrong")] == [401, 401]


def test_other_events_poll_nothing_and_a_push_with_no_details_polls_everything(post):
    assert post(PUSH | {"eventType": "git.pullrequest.created"}, auth=("", SECRET)).json() == {"polled": 0}
    assert post(PUSH | {"resource": None}, auth=("", SECRET)).json() == {"polled": 2}
    assert [post().status_code, post(headers={"Authorization": "Basic a"}).status_code] == [401, 401]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (PUSHED, "https://acme@dev.azure.com/acme/My%20Shop/_git/deploy", True),
        (PUSHED, "ssh://git@ssh.dev.azure.com/v3/acme/My%20Shop/deploy", True),
        (PUSHED, "acme@vs-ssh.visualstudio.com:v3/acme/My%20Shop/deploy", True),
        (PUSHED, "https://acme.visualstudio.com/My%20Shop/_git/deploy", True),
        (PUSHED, "https://acme.visualstudio.com/DefaultCollection/My%20Shop/_git/deploy", True),
        ("https://acme.visualstudio.com/DefaultCollection/_git/a", "git@ssh.dev.azure.com:v3/acme/a/a", True),
        ("https://dev.azure.com/acme/_git/a", "https://dev.azure.com/acme/a/_git/a", True),
        ("https://github.com/acme/a", "ssh://git@ssh.github.com:443/acme/a.git", True),
        (PUSHED, "https://other.visualstudio.com/My%20Shop/_git/deploy", False),
        (PUSHED, OTHER, False),
    ],
)
def test_the_addresses_of_one_repository_match(first, second, is_same):
    assert (repository_key(first) == repository_key(second), is_same_repository(first, second)) == (
        is_same,
        is_same,
    )
