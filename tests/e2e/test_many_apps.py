"""One daemon, many apps: the config as it changes, globs, lists in Git, orphans and fairness."""

import json
import secrets
import threading

import yaml

from tests.support.manifests import account, config_map, deployment, service
from tests.support.repo import GitRepo
from tests.support.waiting import eventually
from tests.support.world import as_yaml

EACH_FOLDER = {"path": "apps/*", "name": "{dir}"}


def configure(world, *apps, **keys):
    """Swaps the file as the kubelet does in a mounted ConfigMap."""
    defaults = {"repo": world.repo.url, "namespace": world.namespace, "interval": "1h"}
    (version := world.folder / f"..{secrets.token_hex(4)}").mkdir()
    (version / "apps.yaml").write_text(yaml.safe_dump({"apps": list(apps), "defaults": defaults, **keys}))
    (world.folder / "..next").symlink_to(version)
    (world.folder / "..next").replace(world.folder / "..data")
    if not (file := world.folder / "apps.yaml").is_symlink():
        file.symlink_to("..data/apps.yaml")
    return file


def start(world, env=None, **flags):
    return world.daemon(settings={"config": world.folder / "apps.yaml", **flags}, env=env)


def app(name, **keys):
    return {"name": name, "path": f"apps/{name}", **keys}


def folders(*names):
    return {f"apps/{name}/own.yaml": as_yaml(config_map(f"of-{name}")) for name in names}


def listing(daemon):
    return daemon.http.get("/api/v1/apps").json()


def shows(daemon, **syncs):
    def probe():
        assert {each["name"]: each["sync"] for each in listing(daemon)["apps"]} == syncs, listing(daemon)
        return True

    eventually(probe)


def recorded(world, name):
    part = world.get("ConfigMap", f"gitsync.{name}.status", world.state_namespace)
    return part and json.loads(part["data"]["content"]).get("sync")


def owner(world, kind, name):
    return world.get(kind, name)["metadata"]["labels"]["gitsync.io/app"]


def test_a_reload_touches_only_the_apps_that_changed_and_a_bad_file_touches_none(world):
    world.repo.commit(
        folders("a", "b", "c") | {f"apps/{n}/account.yaml": as_yaml(account(f"of-{n}")) for n in "ac"}
    )
    configure(world, app("a"), app("b"))
    daemon = start(world, var="WHO=flag")
    shows(daemon, a="Synced", b="Synced")
    eventually(lambda: recorded(world, "a") == "Synced")
    mark = world.mark()

    file = configure(world, app("a"), app("b", prun=False))
    (error,) = eventually(lambda: listing(daemon)["errors"])
    assert (error["file"], error["line"], error["fix"]) == (str(file), 6, "write prune")
    assert daemon.status("a")["configErrors"] == [error]
    configure(world, app("a", healthChecks=[{"kind": "Service", "healthy": "1 +"}]))
    eventually(lambda: listing(daemon)["errors"][0]["fix"] == "correct the CEL expression")
    file.unlink()
    eventually(lambda: "cannot be read" in listing(daemon)["errors"][0]["message"])
    shows(daemon, a="Synced", b="Synced")
    assert daemon.process.log.read_text().count("prun is an unknown key") == 1

    world.repo.commit({"apps/b/own.yaml": as_yaml(config_map("of-b", who="${WHO}"))})
    check = {"kind": "ServiceAccount", "healthy": "false", "degraded": "metadata.name == 'of-c'"}
    configure(
        world, app("a"), app("b", labels={"new": "yes"}, vars={"WHO": "file"}), app("c", healthChecks=[check])
    )
    shows(daemon, a="Synced", b="Synced", c="Synced")
    daemon.reaches("c", health="Degraded", configErrors=[])
    eventually(lambda: "new" in world.get("ConfigMap", "of-b")["metadata"]["labels"])
    assert world.get("ConfigMap", "of-b")["data"] == {"who": "flag"}
    # An app that is started again reads its record again.
    read = {entry.name for entry in world.plane.audit.since(mark) if entry.verb == "get"}
    assert ("gitsync.b.inventory" in read, "gitsync.a.inventory" in read) == (True, False)
    world.delete("ConfigMap", "of-c")
    eventually(lambda: world.get("ConfigMap", "of-c"))


def test_a_changed_app_starts_only_once_its_old_runner_has_stopped(world):
    world.repo.commit(folders("a", "b"))
    proxy, release, stalled = world.behind_proxy(), threading.Event(), []
    world.callback(release.set)

    def stall(request):
        if request.is_write and "/of-a" in request.path:
            stalled.append(request)
            release.wait()

    proxy.interfere = stall
    configure(world, app("a", labels={"config": "old"}))
    daemon = start(world)
    eventually(lambda: stalled)
    configure(world, app("a", labels={"config": "new"}), app("b"))
    shows(daemon, a="Syncing", b="Synced")
    assert len(stalled) == 1
    release.set()
    shows(daemon, a="Synced", b="Synced")
    assert world.get("ConfigMap", "of-a")["metadata"]["labels"]["config"] == "new"


def test_an_app_that_leaves_is_orphaned_until_it_returns_or_is_uninstalled(world):
    world.repo.commit(folders("a"))
    other = GitRepo(world.folder / "other")
    sha = other.commit({"apps/b/web.yaml": as_yaml(deployment())})
    both = app("a"), app("b", repo=other.url)
    configure(world, *both)
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced")
    daemon.reaches("b", health="Healthy")
    mark = world.mark()

    configure(world, app("a"))
    status = daemon.reaches("b", sync="Orphaned", repo=other.url, path="apps/b", revision=sha)
    assert f"gitsync uninstall b --state-namespace {world.state_namespace}" in status["message"]
    assert [(each["kind"], each["name"]) for each in status["objects"]] == [("Deployment", "web")]
    assert "objects" not in listing(daemon)["apps"][1]
    eventually(lambda: recorded(world, "b") == "Orphaned")
    assert daemon.poll() == 1

    configure(world, *both)
    daemon.reaches("b", sync="Synced", health="Healthy")
    eventually(lambda: recorded(world, "b") == "Synced")
    daemon.close()
    only_a = start(world, app="a")
    shows(only_a, a="Synced")
    only_a.close()

    configure(world, app("a"))
    daemon = start(world)
    shows(daemon, a="Synced", b="Orphaned")
    assert (daemon.status("b")["objects"], world.writes(mark)) == (status["objects"], [])
    assert recorded(world, "b") == "Synced", "for all this daemon knows, another one runs it"
    assert world.cli("uninstall", "b", "--yes").returncode == 0
    shows(daemon, a="Synced")


def test_objects_keep_their_uid_as_they_move_to_an_app_a_new_folder_and_a_renamed_one(world):
    web = as_yaml(service())
    world.repo.commit(folders("a", "b", "Bad_Name") | {"apps/a/web.yaml": web})
    configure(world, EACH_FOLDER)
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced")
    assert "apps/Bad_Name cannot be an app" in listing(daemon)["errors"][0]["message"]
    uid = world.uid("Service", "web")

    for apps, holder in (("ab", "b"), ("abc", "c"), ("abd", "d")):
        sha = world.repo.replace(folders(*apps) | {f"apps/{holder}/web.yaml": web})
        daemon.follow(sha, app="a")
        for name in apps:
            daemon.reaches(name, revision=sha, sync="Synced")
        assert (world.uid("Service", "web"), owner(world, "Service", "web")) == (uid, holder)
    shows(daemon, a="Synced", b="Synced", c="Orphaned", d="Synced")
    assert (world.names("ConfigMap"), listing(daemon)["errors"]) == ({"of-a", "of-b", "of-c", "of-d"}, [])


def test_a_renamed_app_takes_its_objects_along_and_its_orphan_blocks_no_prune(world):
    world.repo.commit(folders("a") | {"apps/a/web.yaml": as_yaml(service())})
    configure(world, app("a"))
    daemon = start(world)
    shows(daemon, a="Synced")
    uid = world.uid("Service", "web")
    configure(world, app("a") | {"name": "new"})
    shows(daemon, a="Orphaned", new="Synced")
    assert (world.uid("Service", "web"), owner(world, "Service", "web")) == (uid, "new")

    eventually(lambda: recorded(world, "a") == "Orphaned")
    daemon.close()
    world.repo.replace(folders("moved") | {"apps/a/broken.yaml": "a: ["})
    configure(world, app("moved") | {"name": "new"})
    held = start(world).reaches("new", sync="Held", kept=[])["held"]
    assert f"Service/{world.namespace}/web" in held["objects"]


def test_two_apps_that_declare_one_object_get_an_error_and_do_not_fight(world):
    world.repo.commit({"apps/a/web.yaml": as_yaml(service(port=80))})
    configure(world, EACH_FOLDER)
    daemon = start(world)
    shows(daemon, a="Synced")
    mark = world.mark()
    daemon.follow(world.repo.commit({"apps/b/web.yaml": as_yaml(service(port=81))}), app="a")
    (error,) = daemon.reaches("b", sync="Failed")["errors"]
    assert f"{world.state_namespace}/b and {world.state_namespace}/a both declare it" in error["message"]
    assert (world.writes(mark), owner(world, "Service", "web")) == ([], "a")


def test_a_list_in_git_follows_commits_and_its_last_good_state_outlasts_faults(world):
    def commit(names, holder, text=""):
        files = {"list.yaml": yaml.safe_dump({"apps": [app(name) for name in names]}) + text}
        return world.repo.replace(folders(*names) | files | {f"apps/{holder}/web.yaml": as_yaml(service())})

    commit("ab", "a")
    configure(world, appsFrom={"path": "list.yaml"})
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced")
    uid = world.uid("Service", "web")

    status = daemon.follow(commit("ac", "c", "  oops: 1\n"), app="a")
    assert "the list of apps cannot be read" in status["kept"][0]["reason"]
    assert [(error["file"], error["line"]) for error in listing(daemon)["errors"]] == [("list.yaml", 6)]
    shows(daemon, a="Synced", b="Failed")
    daemon.close()

    def from_record():
        return {each["name"]: each["fromRecord"] for each in listing(daemon)["apps"]}

    away = world.repo.path.rename(world.folder / "away")
    daemon = start(world)
    (error,) = eventually(lambda: listing(daemon)["errors"])
    assert (error["file"], error["line"]) == (str(world.folder / "apps.yaml"), 2)
    eventually(lambda: from_record() == {"a": True, "b": True})
    away.rename(world.repo.path)
    daemon.poll()
    eventually(lambda: listing(daemon)["errors"][0]["file"] == "list.yaml")
    assert from_record() == {"a": True, "b": True}

    commit("ac", "c")
    daemon.poll()
    shows(daemon, a="Synced", b="Orphaned", c="Synced")
    assert (world.uid("Service", "web"), owner(world, "Service", "web")) == (uid, "c")
    world.repo.path.rename(away)
    daemon.poll()
    eventually(lambda: listing(daemon)["errors"])
    assert [each["sync"] == "Orphaned" for each in listing(daemon)["apps"]] == [False, True, False]


def test_more_apps_than_workers_hang_in_their_syncs_or_reports_and_delay_no_other(world):
    syncs, reports = [f"hung-sync{n}" for n in range(9)], [f"hung-report{n}" for n in range(5)]
    world.repo.commit(folders(*syncs, *reports, "well"))
    proxy, release, hung = world.behind_proxy(), threading.Event(), set()
    world.callback(release.set)

    def hang(request):
        if ".status" in request.path:  # the claim is a POST, which names no app
            hangs = request.is_write and "hung-report" in request.path
        else:
            hangs = "hung-sync" in request.path
        if hangs:
            hung.update(name for name in syncs + reports if name in request.path)
            release.wait()

    proxy.interfere = hang
    configure(world, EACH_FOLDER)
    daemon = start(world)
    eventually(lambda: hung == {*syncs, *reports})
    sha = world.repo.commit({"apps/well/web.yaml": as_yaml(service())})
    daemon.follow(sha, app="well")
    eventually(
        lambda: sha in json.dumps(world.get("ConfigMap", "gitsync.well.status", world.state_namespace))
    )
    assert [daemon.status(name)["errors"] for name in syncs] == [[]] * len(syncs), "they have not timed out"
    release.set()


def test_sync_and_render_expand_globs_and_sync_waits_for_what_others_depend_on(world):
    world.repo.commit(folders("a") | {"apps/z/web.yaml": as_yaml(deployment())})
    done = world.cli("sync", "--config", configure(world, EACH_FOLDER | {"dependsOn": ["z"]}))
    outcomes = [line.partition(" at ")[0] for line in done.stdout.splitlines() if ": Synced" in line]
    assert (done.returncode, outcomes) == (0, ["z: Synced and Healthy", "a: Synced"]), done.stderr

    (world.repo.path / "apps/new").mkdir()
    (world.repo.path / "apps/new/web.yaml").write_text(as_yaml(service()))
    flags = "--worktree", world.repo.path, "--path=apps/*", "--name={dir}", "--namespace=of-{dir}"
    (body,) = yaml.safe_load_all(world.cli("render", *flags, "--app=new").stdout)
    assert (body["kind"], body["metadata"]["namespace"]) == ("Service", "of-new")
