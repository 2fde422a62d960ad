"""Notifications, from the hub to receivers on loopback."""

import base64
import json
import logging
import ssl
import threading
import time
from contextlib import ExitStack

import pytest

from gitsync.config import Settings
from gitsync.config.addresses import github_api_of
from gitsync.model.redact import REDACTOR
from gitsync.sandbox.certificates import new_certificates
from gitsync.signals.dispatcher import Signals
from gitsync.signals.outbox import DeliveryPolicy
from gitsync.signals.receivers import github_repository
from tests.signals.receiver import SECRET_PATH
from tests.signals.summaries import A, B, C, app, commit, degraded, failed, held, summary
from tests.support.waiting import eventually

PAGE = "https://ops.example/gitsync/"
LINK = "https://ops.example/gitsync/#/apps/shop"
FOREVER = 200


@pytest.fixture
def hub(caplog):
    caplog.set_level(logging.INFO, "gitsync.signals")
    with ExitStack() as stack:

        def start(**patience):
            quick = DeliveryPolicy(**{"call": FOREVER, "spacing": 0, "first_retry": 0.01} | patience)
            signals = Signals(Settings(page_url=PAGE), quick)
            stack.callback(signals.close, 0)
            return signals

        yield start


@pytest.fixture
def github(receiver, tmp_path):
    (tmp_path / "token").write_text("first-github-token\n")
    return {"type": "github", "tokenFile": tmp_path / "token", "apiUrl": f"{receiver.url}/api/v3/"}


def notice(signals, app, *summaries):
    for each in summaries:
        signals.noticed(app, each, None)


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name.startswith("gitsync.signals")]


def test_slack_gets_the_commit_and_the_cause_as_text_within_its_limits(hub, receiver):
    shop = app(receiver.config("slack", environment="prod"))
    subject = "<!channel> *see* <https://elsewhere.example|this> & @here"
    notice(hub(), shop, failed(subject=subject), failed(C, "<&" * 5000, count=30), held(C))
    first, long, hold = receiver.bodies(3)
    escaped = "&lt;!channel&gt; *see* &lt;https://elsewhere.example|this&gt; &amp; @here"
    assert [block["text"] for block in first["blocks"]] == [
        {"type": "mrkdwn", "text": f":x: *<{LINK}|shop (prod)>* failed to sync", "verbatim": True},
        {"type": "plain_text", "text": f"Commit bbbbbbb: {escaped} (Ada)", "emoji": False},
        {"type": "plain_text", "text": "web.yaml:3: Deployment/shop/web: no such field", "emoji": False},
    ]
    assert first["text"].startswith(f"shop (prod) failed to sync\nCommit bbbbbbb: {escaped}")
    cause = long["blocks"][2]["text"]["text"]
    assert len(cause) <= 3000
    assert cause.endswith(";…")
    assert hold["text"].endswith("it prunes much\nSecret/shop/db\nTo go ahead: gitsync approve shop")


def test_a_webhook_gets_json_and_only_the_events_that_it_asked_for(hub, receiver, tmp_path):
    (tmp_path / "token").write_text("a-webhook-token")
    shop = app(receiver.config(events=["failed", "recovered", "deployed"], tokenFile=tmp_path / "token"))
    signals = hub()
    notice(signals, shop, degraded(), summary(), failed(), summary(target=C))
    signals.synced(shop, seconds=1, failed=False, applied=commit(C, "Fix it"))
    signals.close(FOREVER)
    failure, recovery, deployment = receiver.bodies(3)
    assert failure | {"id": "", "time": ""} == {
        "id": "",
        "time": "",
        "event": "failed",
        "app": "shop",
        "environment": None,
        "url": LINK,
        "sync": "Failed",
        "health": "Healthy",
        "target": B,
        "revision": A,
        "pinned": None,
        "repo": shop.repo,
        "title": "shop failed to sync",
        "cause": "web.yaml:3: Deployment/shop/web: no such field",
        "commit": {"sha": B, "subject": "Raise the limit", "author": "Ada"},
        "errors": [failed().errors[0].model_dump()],
    }
    assert (recovery["event"], deployment["event"]) == ("recovered", "deployed")
    assert deployment["commit"]["subject"] == "Fix it"
    assert receiver.posts[0].headers["Authorization"] == "Bearer a-webhook-token"


def test_github_gets_a_status_on_each_commit_with_the_token_of_the_moment(hub, receiver, github):
    shop, signals = app(github), hub()
    notice(signals, shop, summary("Syncing", target=B))
    receiver.bodies(1)
    github["tokenFile"].write_text("second-github-token")
    notice(signals, shop, failed(message="no 🚀\n" * 100), summary(target=C))
    pending, failure, success = receiver.bodies(3)
    assert pending == {
        "state": "pending",
        "context": "gitsync/shop",
        "description": "Deploying",
        "target_url": LINK,
    }
    assert (failure["state"], success["state"]) == ("failure", "success")
    assert failure["description"].startswith("Failed: web.yaml:3: Deployment/shop/web: no \ufffd no")
    assert len(failure["description"]) == 140
    assert [(post.path, post.headers["Authorization"]) for post in receiver.posts] == [
        (f"/api/v3/repos/team/shop/statuses/{B}", "Bearer first-github-token"),
        (f"/api/v3/repos/team/shop/statuses/{B}", "Bearer second-github-token"),
        (f"/api/v3/repos/team/shop/statuses/{C}", "Bearer second-github-token"),
    ]
    assert REDACTOR.text("with second-github-token") == "with ***"


def test_a_status_that_is_out_of_date_before_its_turn_is_not_sent(hub, receiver, github):
    receiver.answers.append("hang")
    shop, signals = app(github), hub()
    notice(signals, shop, summary(), summary("Syncing", target=B), summary(target=B))
    receiver.released.set()
    signals.close(FOREVER)
    assert [(post.path[-1], post.body["state"]) for post in receiver.posts] == [
        ("a", "success"),
        ("b", "success"),
    ]


@pytest.mark.parametrize(
    ("repo", "api", "name"),
    [
        ("https://github.com/team/shop.git", "https://api.github.com", "team/shop"),
        ("git@github.com:team/shop.js", "https://api.github.com", "team/shop.js"),
        ("ssh://git@ssh.github.com:443/team/.github.git/", "https://api.github.com", "team/.github"),
        ("https://acme.ghe.com/team/shop", "https://api.acme.ghe.com", "team/shop"),
        ("https://me:pw@git.example:8443/team/shop", "https://git.example:8443/api/v3", "team/shop"),
        ("ssh://git@git.example:2222/team/shop", "https://git.example/api/v3", "team/shop"),
        ("https://github.com/team/..", "https://api.github.com", None),
        ("https://github.com/team/shop?x=1", "https://api.github.com", None),
        ("https://gitlab.com/team/shop", None, "team/shop"),
        ("/srv/team/shop", None, "team/shop"),
    ],
)
def test_githubs_address_follows_the_repository(repo, api, name):
    assert (github_api_of(repo), github_repository(repo)) == (api, name)


def test_a_fault_is_retried_in_order_and_logged_once(hub, receiver, caplog):
    receiver.answers += [(500, {}, f"cannot POST {SECRET_PATH}"), (503, {"Retry-After": "soon"}, "")]
    shop, signals = app(receiver.config()), hub()
    notice(signals, shop, failed(), summary(target=C))
    bodies = receiver.bodies(4)
    signals.close(FOREVER)
    assert [body["event"] for body in bodies] == ["failed", "failed", "failed", "recovered"]
    assert bodies[0] == bodies[2]
    name = f"webhook ({receiver.url_file})"
    assert logged(caplog) == [f"cannot notify {name}: it answered 500", f"{name} is notified again"]
    assert b'gitsync_notification_failures_total{app="shop",type="webhook"} 2.0' in signals.metrics([])
    assert REDACTOR.text(f"{receiver.url}{SECRET_PATH} or {SECRET_PATH}") == "*** or ***"


def test_rate_limits_are_obeyed(hub, new_receiver, receiver, github):
    slack = new_receiver()
    slack.answers.append((429, {"Retry-After": "1"}, "rate_limited"))
    receiver.answers.append(
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time())}, "{}")
    )
    notice(hub(spacing=0.1), app(slack.config("slack"), github), failed(), summary(target=C))
    for each in (slack, receiver):
        each.bodies(3)
        refused, retried, following = (post.at for post in each.posts)
        assert (retried - refused >= 1, following - retried >= 0.1) == (True, True)


def test_a_refusal_or_a_redirect_drops_only_that_message(hub, new_receiver, receiver, caplog):
    elsewhere = new_receiver()
    receiver.answers += [(410, {}, "channel_is_archived"), (307, {"Location": elsewhere.url}, "")]
    signals = hub()
    notice(signals, app(receiver.config("slack")), failed(), held(C), summary(target=C))
    signals.close(FOREVER)
    assert (len(receiver.posts), elsewhere.posts) == (3, [])
    complaint, _ = logged(caplog)
    assert complaint.endswith("it answered 410 (channel_is_archived)")


def test_githubs_refusal_is_explained_once_for_each_repository(hub, receiver, github, caplog):
    refusal = 404, {}, json.dumps({"message": "Not Found"})
    receiver.answers += [refusal, (201, {}, ""), refusal]
    shop, cart, signals = app(github), app(github, name="cart", repo="git@git.example:team/cart"), hub()
    for each, target in ((shop, A), (cart, A), (shop, B)):
        notice(signals, each, summary(target=target))
    signals.close(FOREVER)
    (complaint,) = logged(caplog)
    assert "it answered 404 (Not Found)\n  fix: give the token write access" in complaint


def test_a_hanging_receiver_holds_up_nothing_and_its_queue_is_bounded(hub, new_receiver, receiver, caplog):
    stuck = new_receiver()
    stuck.answers.append("hang")
    shop, signals = app(stuck.config(), receiver.config()), hub(most_waiting=3)
    for number in range(8):
        notice(signals, shop, held(target=str(number) * 40, id=str(number)))
        stuck.bodies(1)
        receiver.bodies(number + 1)
    stuck.released.set()
    signals.close(FOREVER)
    assert [body["target"][0] for body in stuck.bodies(4)] == ["0", "5", "6", "7"]
    (complaint,) = logged(caplog)
    assert "the oldest are dropped" in complaint


@pytest.mark.parametrize("answer", ["hang", "trickle"])
def test_a_call_ends_at_its_deadline(hub, receiver, caplog, answer):
    receiver.answers.append(answer)
    notice(hub(call=0.2), app(receiver.config()), failed())
    receiver.bodies(2)
    assert logged(caplog)[0].endswith("it did not answer in time")


def test_after_closing_only_a_receiver_that_hung_is_left_out(hub, new_receiver, receiver):
    stuck, signals = new_receiver(), hub()
    stuck.answers.append("hang")
    notice(signals, app(stuck.config()), failed())
    stuck.bodies(1)
    signals.close(0)
    for name in ("cart", "mail"):
        notice(signals, app(stuck.config(), receiver.config(), name=name), failed(name=name))
        signals.close(1000)  # longer than a test may take
    assert ([post.body["app"] for post in receiver.posts], len(stuck.posts)) == (["cart", "mail"], 1)


def test_a_message_is_given_up_in_the_end(hub, receiver):
    receiver.answers.append((500, {}, ""))
    notice(hub(give_up_after=0), app(receiver.config()), failed(), summary(target=C))
    assert [body["event"] for body in receiver.bodies(2)] == ["failed", "recovered"]


@pytest.mark.parametrize("answer", [(500, {}, ""), (429, {"Retry-After": "3000"}, "")])
def test_closing_waits_for_no_receiver_that_is_down(hub, receiver, caplog, answer):
    before = set(threading.enumerate())

    def senders():
        return [thread for thread in set(threading.enumerate()) - before if thread.name == "notify"]

    receiver.answers += [answer] * 2
    shop, signals = app(receiver.config()), hub(first_retry=1000, longest_retry=1000)
    notice(signals, shop, summary())
    assert senders() == []
    notice(signals, shop, failed(), summary(target=C))
    receiver.bodies(1)
    signals.close(1000)  # longer than a test may take
    eventually(lambda: not senders())
    assert logged(caplog)[-1].startswith("stopping with messages undelivered")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read: No such file or directory"),
        ("very-secret\nvery-secret", "must hold one line"),
        ("ftp://127.0.0.1/very-secret", "holds no http or https address"),
        ("http://127.0.0.1:port/very-secret", "holds no http or https address"),
    ],
)
def test_a_bad_file_is_named_without_its_content_and_may_be_mended(
    hub, receiver, caplog, tmp_path, content, cause
):
    file = tmp_path / "url"
    if content:
        file.write_text(content)
    notice(hub(), app(receiver.config(urlFile=file)), failed())
    assert f"urlFile {file} {cause}" in eventually(lambda: logged(caplog))[0]
    receiver.url_file.rename(file)
    assert receiver.bodies(1)[0]["event"] == "failed"
    assert "very-secret" not in "".join(logged(caplog))


def test_a_certificate_is_checked(hub, new_receiver, tmp_path, caplog):
    for name, text in zip(("ca", "certificate", "key"), new_certificates(), strict=True):
        (tmp_path / name).write_text(text)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    receiver, signals = new_receiver(tls=tls), hub(give_up_after=0)
    notice(signals, app(receiver.config(), receiver.config("slack", caFile=tmp_path / "ca")), failed())
    signals.close(FOREVER)
    assert ["blocks" in post.body for post in receiver.posts] == [True]
    assert "TLS failed" in logged(caplog)[0]


def test_the_proxy_variables_and_logins_in_addresses_apply(hub, new_receiver, receiver, monkeypatch):
    proxy = new_receiver()
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:proxy%20word@"))
    receiver.url_file.write_text("http://hook:password@hooks.test/in")
    notice(hub(), app(receiver.config()), failed())
    proxy.bodies(1)
    (post,) = proxy.posts
    logins = [
        base64.b64decode(post.headers[key].split()[1]) for key in ("Proxy-Authorization", "Authorization")
    ]
    assert (post.path, logins) == ("http://hooks.test/in", [b"me:proxy word", b"hook:password"])
