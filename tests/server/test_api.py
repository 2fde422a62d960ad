"""The API of a real daemon, as the page and scripts use it."""

import json
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import config_map, pvc, secret, service
from tests.support.waiting import eventually

TOKEN, NEXT_TOKEN = "first-4f1c9a7be2d05863", "sécond-90b7d3c1a6e8f254"
AS_PAGE = {"X-Requested-With": "gitsync"}
CONTROLS = ("sync", "suspend", "resume", "approve", "rollback")


@pytest.fixture
def token_file(world):
    file = world.folder / "token"
    file.write_text(f"{TOKEN}\n")
    return file


def with_token(file):
    return {"GITSYNC_API_TOKEN_FILE": str(file)}


def bearer(token=TOKEN):
    return {"Authorization": f"Bearer {token}".encode()}


def stranger(daemon, **options):
    return daemon.world.enter_context(
        httpx.Client(base_url=daemon.url, trust_env=False, timeout=60, **options)
    )


def refused(reply):
    return reply.status_code, reply.json()["detail"]


@contextmanager
def following(client):
    """Gives (event, data) pairs. It raises unless the stream has a proper end."""

    def pairs(lines):
        deadline = time.monotonic() + 90
        for line in lines:
            assert time.monotonic() < deadline, "the stream goes on, but not as was expected"
            if line.startswith("event: "):
                yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))

    with client.stream("GET", "/api/v1/events") as reply:
        assert (reply.status_code, reply.headers["x-accel-buffering"]) == (200, "no")
        assert "content-encoding" not in reply.headers
        yield pairs(reply.iter_lines())


def test_without_a_token_it_only_reads_and_only_under_its_own_names(world):
    first = world.commit(config_map(key="one"), secret(key="correct horse"))
    hosts = {"allow_host": ("Ops.Example:8080", "*.svc"), "page_url": "https://page.example/gitsync/"}
    daemon = world.daemon(settings=hosts, env={"GITSYNC_WEBHOOK_SECRET": None})
    daemon.reaches(target=first, sync="Synced")
    http, app = daemon.http, f"/api/v1/apps/{world.name}"
    session = http.get("/session").json()
    assert [session[key] for key in ("loginRequired", "canControl", "canDiff")] == [False, False, True]
    assert session["stateNamespace"] == world.state_namespace
    for control in CONTROLS:
        status, detail = refused(http.post(f"{app}/{control}", headers=AS_PAGE | bearer()))
        assert (status, "GITSYNC_API_TOKEN" in detail) == (403, True)
    assert http.post("/login", json={"token": ""}, headers=AS_PAGE).status_code == 403

    for host in ("ops.example", "gitsync.ops.svc:8080", "page.example", "localhost:9000"):
        assert http.get(app, headers={"Host": host}).status_code == 200
    foreign = {"Host": "other.example:8080"}
    for path in ("/", "/session", app, "/api/v1/events"):
        status, detail = refused(http.get(path, headers=foreign))
        assert (status, "--allow-host other.example," in detail) == (403, True)
    eventually(lambda: http.get("/readyz", headers=foreign).status_code == 200)
    assert http.get("/healthz", headers=foreign).text == "ok\n"
    assert f'app="{world.name}"' in http.get("/metrics", headers=foreign).text
    assert "webhooks are off" in http.post("/webhook", headers=foreign).text

    second = world.commit(config_map(key="two"), secret(key="battery staple"))
    for commits in ({"target": second}, {"base": first, "target": second.upper()}):
        reply = http.get(f"{app}/diff", params=commits)
        assert {(each["kind"], each["action"]) for each in reply.json()["objects"]} == {
            ("ConfigMap", "change"),
            ("Secret", "change"),
        }
        assert "battery" not in reply.text
    for headers in ({"X-Forwarded-For": "127.0.0.1"}, {"Host": "page.example"}):
        assert http.get(f"{app}/diff", headers=headers).status_code == 403
        assert not http.get("/session", headers=headers).json()["canDiff"]
    assert refused(http.get(f"{app}/diff?base=--all")) == (422, "`base` takes a commit's full SHA")
    broken = world.repo.commit({"broken.yaml": "kind: ["})
    assert "broken.yaml" in http.get(f"{app}/diff", params={"target": broken}).text
    assert "is neither Git's head nor" in refused(http.get(f"{app}/diff", params={"target": second}))[1]
    for route in ("", "/history", "/diff"):
        assert refused(http.get(f"/api/v1/apps/nobody{route}")) == (404, "no app has that name")

    assert "default-src 'none'" in http.get("/").headers["content-security-policy"]
    assert http.get(app).headers["cache-control"] == "no-store"
    assert "/api/v1/apps/{name}/approve" in http.get("/openapi.json").json()["paths"]


def test_a_login_holds_on_any_daemon_and_ends_with_the_token(world, token_file):
    def start():
        return world.daemon(settings={"log_level": "debug"}, env=with_token(token_file))

    world.commit(config_map())
    first = daemon = start()
    page, app = stranger(daemon, headers=AS_PAGE), f"/api/v1/apps/{world.name}"
    assert [page.get(path).status_code for path in ("/", "/healthz", "/metrics")] == [200] * 3
    for path in ("/api/v1/apps", app, f"{app}/history", f"{app}/diff", "/api/v1/events", "/api/other"):
        assert page.get(path).status_code == page.get(path, headers=bearer("wrong")).status_code == 401
    assert {page.post(f"{app}/{control}").status_code for control in CONTROLS} == {401}
    assert page.get("/session").json()["stateNamespace"] is None
    assert "set-cookie" not in page.post("/logout").headers
    assert page.post("/login", json={"token": "wrong"}).status_code == 401
    assert page.post("/login", content=b" " * 70_000).status_code == 413
    status, detail = refused(page.post("/login", json={"tokn": TOKEN}))
    assert (status, TOKEN in detail) == (422, False)
    assert stranger(daemon).post("/login", json={"token": TOKEN}).status_code == 403

    cookie = page.post("/login", json={"token": TOKEN}).headers["set-cookie"]
    assert set(cookie.split("; ")[1:]) == {"HttpOnly", "Max-Age=43200", "SameSite=strict"}
    behind_tls = AS_PAGE | {"X-Forwarded-Proto": "https"}
    assert (
        "Secure"
        in stranger(daemon).post("/login", json={"token": TOKEN}, headers=behind_tls).headers["set-cookie"]
    )
    session = page.get("/session", headers={"Host": "any.example"}).json()
    assert all(session[key] for key in ("loginRequired", "loggedIn", "canControl", "canDiff"))
    assert stranger(daemon, cookies=page.cookies).post(f"{app}/sync").status_code == 403
    assert page.post(f"{app}/sync", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    added_by_a_proxy = bearer() | {"Origin": "http://other.example"}
    assert stranger(daemon).post(f"{app}/sync", headers=added_by_a_proxy).status_code == 403

    daemon.close()
    daemon = start()
    page = stranger(daemon, headers=AS_PAGE, cookies=page.cookies)
    with following(page) as stream:
        next(stream)
        token_file.write_text(NEXT_TOKEN, encoding="utf-8")
        list(stream)
    assert [page.get(app, headers=h).status_code for h in ({}, bearer(), bearer(NEXT_TOKEN))] == [
        401,
        401,
        200,
    ]
    page.post("/login", json={"token": NEXT_TOKEN})
    assert [page.get(app).status_code, page.post("/logout").status_code, page.get(app).status_code] == [
        200,
        204,
        401,
    ]

    for lose in (lambda: token_file.write_text("\n"), token_file.unlink):
        lose()
        assert page.get("/session").json()["loginRequired"]
        assert page.get(app, headers=bearer(NEXT_TOKEN)).status_code == 401
        assert "empty or unreadable" in page.post("/login", json={"token": ""}).text
    logs = first.process.log.read_text() + daemon.process.log.read_text()
    assert f"{token_file}: No such file" in logs
    assert not any(
        token in text for token in (TOKEN, NEXT_TOKEN) for text in (logs, *daemon.messages(), cookie)
    )


def test_controls_steer_the_app_and_events_tell_of_it(world, token_file):
    first = world.commit(config_map(key="one"))
    daemon = world.daemon(sync="manual", env=with_token(token_file))
    daemon.http.headers.update(bearer())
    http, app = daemon.http, f"/api/v1/apps/{world.name}"

    def post(control, **body):
        return http.post(f"{app}/{control}", json=body or None)

    def rollback_to():
        return http.get(f"{app}/history").json()["rollbackTo"]

    with following(http) as stream:
        event, listed = next(stream)
        assert (event, [each["name"] for each in listed["apps"]]) == ("apps", [world.name])
        held = daemon.reaches(sync="Held")["held"]
        assert post("approve", id="0ther").status_code == 409
        assert post("approve", ID=held["id"]).status_code == 422
        assert daemon.status()["held"] == held
        approved = post("approve", id=held["id"]).json()["message"]
        assert approved == f"Approved: commit {first[:10]} will be applied to app {world.name}."
        assert any(event == "app" and data["revision"] == first for event, data in stream)
    daemon.reaches(sync="Synced", health="Healthy")
    eventually(lambda: http.get(f"{app}/history").json()["history"][0]["healthyAt"])
    assert (rollback_to(), post("rollback").status_code, post("approve").status_code) == (None, 409, 409)

    second = world.commit(config_map(key="two"), service())
    assert post("sync").status_code == 200
    daemon.reaches(sync="Held", target=second)
    assert post("approve").status_code == 200
    daemon.reaches(sync="Synced", revision=second)
    assert post("suspend", reason="<b>a drill</b>").json() == {"message": f"{world.name} is suspended"}
    daemon.reaches(sync="Suspended", message="<b>a drill</b>")
    assert "it is suspended" in post("sync").json()["message"]
    assert (rollback_to(), post("rollback", to="main").status_code) == (first, 422)
    status, detail = refused(post("rollback", to="a" * 40))
    assert (status, "not a recent commit" in detail) == (409, True)
    assert first[:10] in post("rollback", to=first[:7]).json()["message"]
    daemon.reaches(sync="RolledBack", revision=first, suspended=False)
    assert post("resume").status_code == 200
    daemon.reaches(pinned=None)
    assert {http.post(f"/api/v1/apps/nobody/{control}").status_code for control in CONTROLS} == {404}


def test_the_reply_to_an_approval_says_how_many_objects_will_be_deleted(world):
    daemon = world.daemon(env=WITH_TOKEN)
    daemon.deploy(config_map(), pvc())
    daemon.deploy(config_map(), sync="Held")
    headers = {"Authorization": f"Bearer {WITH_TOKEN['GITSYNC_API_TOKEN']}"}
    reply = daemon.http.post(f"/api/v1/apps/{world.name}/approve", headers=headers)
    assert reply.json() == {"message": f"Approved: 1 object of app {world.name} will be deleted."}
