"""`status`, `history`, `wait` and the controls, with a kubeconfig alone."""

import json
import os
import re
import subprocess

from tests.support.manifests import config_map, deployment, pvc, service
from tests.support.waiting import eventually
from tests.support.world import GITSYNC, as_yaml

HOSTILE = "[blink]x[/blink] \x1b]0;title\x07 \x9b2J \u202e\u200f :smile:"
SPELT_OUT = r"[blink]x[/blink] \x1b]0;title\x07 \x9b2J \u202e\u200f :smile:"


def edit_record(world, app, part, edit):
    name = f"gitsync.{app}.{part}"
    content = json.loads(world.get("ConfigMap", name, world.state_namespace)["data"]["content"])
    edit(content)
    world.patch(
        "ConfigMap", name, {"data": {"content": json.dumps(content)}}, namespace=world.state_namespace
    )


def test_status_puts_the_worst_first_with_its_cause_and_says_when_no_daemon_is_left(world, gitsync):
    assert "has no apps" in gitsync("status").out
    files = {
        "fine/a.yaml": as_yaml(config_map("fine")),
        "held/a.yaml": as_yaml(config_map("held"), pvc()),
        "worst/web.yaml": as_yaml(service()),
    }
    first = world.repo.commit(files, "Open the shop")
    names = "fine", "held", "worst"
    daemon = world.daemon(*(world.app(name=name, path=name, interval="1h") for name in names))
    for name in names:
        daemon.reaches(name, sync="Synced")
    files = {"held/a.yaml": as_yaml(config_map("held")), "worst/web.yaml": as_yaml(service(port=0))}
    second = world.repo.commit(files, "Tidy up")
    daemon.poll()

    def settled():
        apps = gitsync("status", "-o", "json").json["apps"]
        states = {app["name"]: (app["sync"], app["target"]) for app in apps}
        assert states == {"fine": ("Synced", second), "held": ("Held", second), "worst": ("Failed", second)}
        return all(app["health"] == "Healthy" and app["replica"] for app in apps) and apps

    listed = eventually(settled)
    assert listed[0].keys() == daemon.http.get("/api/v1/apps").json()["apps"][0].keys()
    assert gitsync("status", "worst", "-o", "json").json.keys() == daemon.status("worst").keys()

    overview = gitsync("status")
    assert overview.lines[0] == "1 of 3 apps is failing, 1 needs attention"
    rows = [line.split()[:4] for line in overview.lines if line.startswith(names) and second[:10] in line]
    assert [row[:2] for row in rows] == [["worst", "Failed"], ["held", "Held"], ["fine", "Synced"]]
    assert ("worst/web.yaml:10: Service/" in overview.out, "daemon" in overview.out) == (True, False)

    worst = gitsync("status", "worst").lines
    assert worst[0] == "worst is failing"
    assert {f"Wanted {second[:10]} Tidy up", f"Applied {first[:10]} Open the shop"} < set(worst)
    assert any(line.startswith("Service/web ") and line.endswith("worst/web.yaml:1") for line in worst)
    assert "its apps are fine, held, worst" in gitsync("status", "wrost").err
    assert "an app's name must be" in gitsync("status", "deploy/web").err

    held = gitsync("status", "held").lines
    claim = f"PersistentVolumeClaim/{world.namespace}/data"
    assert claim in held
    _, *command = next(line for line in held if line.startswith("gitsync approve")).split()
    assert gitsync(*command, "-o", "json").json["held"]["objects"] == [claim]
    assert gitsync("wait", "held", "--revision", second, "-o", "json").json["sync"] == "Synced"

    daemon.close()
    eventually(lambda: "No live daemon holds 3 apps" in gitsync("status").out)
    assert "No live daemon holds fine" in gitsync("status", "fine").lines[1]
    old_news, never = gitsync("wait", "fine"), gitsync("wait", "worst", "--timeout", "0")
    assert (old_news.code, "No live daemon" in old_news.err) == (0, True)
    assert (never.code, "no live daemon" in never.err, "worst/web.yaml:10" in never.err) == (1, True, True)

    gitsync("suspend", "held", "--reason", "caf\udce9, see https://me:hunter2@wiki.example")  # not UTF-8
    assert "hunter2" not in world.state()
    assert [app["suspended"] for app in gitsync("status", "-o", "json").json["apps"]] == [False, True, False]
    world.patch(
        "ConfigMap", "gitsync.fine.inventory", {"data": {"content": "{"}}, namespace=world.state_namespace
    )
    partly = gitsync("suspend", "--all", "-o", "json")
    assert (partly.code, partly.json["apps"], "damaged" in partly.err) == (1, ["held", "worst"], True)


def test_history_lists_releases_and_what_a_rollback_would_bring_back(world, gitsync):
    good = world.deploy(config_map(), wait=True).revision
    world.commit(config_map(), service(port=0))
    world.sync()
    last = world.commit(config_map(key="new"))
    synced = gitsync("sync", *world.source_flags(), "-o", "json")
    assert (synced.json["apps"][0]["revision"], "updated ConfigMap" in synced.err) == (last, True)

    shown = gitsync("history", world.name, "--kubeconfig", world.kubeconfig)
    rows = [line.split()[2:4] for line in shown.lines if re.match(r"[0-9a-f]{10} \d{4}-\d\d-\d\dT", line)]
    assert rows == [["Synced", "no"], ["Failed", "no"], ["Synced", "yes"]]
    assert shown.lines[-2:] == [
        f"To bring back {good[:10]}, which was healthy:",
        f"gitsync rollback {world.name} --kubeconfig {world.kubeconfig}"
        f" --state-namespace {world.state_namespace}",
    ]
    assert gitsync("history", world.name, "-o", "json").json["rollbackTo"] == good
    assert good[:10] in gitsync("rollback", world.name, "-o", "json").json["message"]
    assert f"gitsync resume {world.name}" in gitsync("status", world.name).out
    removed = gitsync("uninstall", world.name, "--yes", "-o", "json").json
    assert f"pruned ConfigMap/{world.namespace}/settings" in removed["changes"]


def test_text_from_git_or_an_edited_record_stays_text(world, gitsync, on_terminal):
    world.repo.commit({"[red]\x1b[2J.yaml": as_yaml(deployment(image="web:crash"))}, HOSTILE)
    live = on_terminal("sync", *world.source_flags(), "--wait", "--crash-grace-period=0s")
    # What stays of each line is what was written since it was last wiped.
    stays = [re.sub(r".*\x1b\[2K|\x1b\[[0-9;?]*[a-zA-Z]", "", line).strip() for line in live.split("\n")]
    assert (f"syncing {world.name}" in live, f"created Deployment/{world.namespace}/web" in stays) == (
        True,
        True,
    )
    assert stays[-2].startswith(f"✗ {world.name}: Synced and Degraded")
    error = {"file": HOSTILE, "line": 1, "object": HOSTILE, "message": f"a\n{HOSTILE}", "fix": HOSTILE}
    edit_record(world, world.name, "status", lambda status: status.update(errors=[error], message=HOSTILE))
    edit_record(world, world.name, "history", lambda part: part["history"][0].update(author=HOSTILE))

    for command in (["status"], ["status", world.name], ["history", world.name], ["wait", world.name]):
        arguments = [*command, *["--timeout=0"] * ("wait" in command)]
        done = gitsync(*arguments)
        text = done.out or done.err
        strings = json.dumps(gitsync(*arguments, "-o", "json").json, ensure_ascii=False)
        assert (SPELT_OUT in text, text.replace("\n", "").isprintable()) == (True, True), text
        assert (json.dumps(SPELT_OUT)[1:-1] in strings, strings.isprintable()) == (True, True), strings

    coloured, plain = on_terminal("status", world.name), on_terminal("status", NO_COLOR="1")
    assert ("\x1b[31m" in coloured, re.search(r"\x1b\[[0-9;]*3\dm", plain)) == (True, None)
    for screen in (coloured, plain):
        text = re.sub(r"\x1b\[[0-9;]*m", "", screen)
        assert ("[blink]x[/blink]" in text, ":smile:" in text, "✗ Degraded" in text) == (True, True, True)
        assert text.replace("\n", "").isprintable()
    assert max(map(len, text.splitlines())) <= 80


def test_a_closed_pipe_cuts_no_sync_short_and_app_names_are_completed(world):
    world.commit(config_map(), service())
    reader, writer = os.pipe()
    os.close(reader)
    command = [*GITSYNC, "sync", *world.source_flags()]
    done = subprocess.run(
        command, env=world.environment(), stdout=writer, stderr=subprocess.PIPE, timeout=120
    )
    os.close(writer)
    assert (done.returncode, done.stderr, world.names("Service")) == (0, b"", {"web"})

    words = f"gitsync rollback --kubeconfig {world.kubeconfig} t"
    asked = {"_GITSYNC_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": "4", "KUBECONFIG": ""}
    eventually(lambda: world.cli(env=asked).stdout == f"{world.name}\n")  # it gives up on a slow cluster
