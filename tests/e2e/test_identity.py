"""The user that a sync or a daemon acts as, and what happens when its credentials fail."""

from tests.support.identities import Plugin, token_of
from tests.support.manifests import account, binding, config_map, role, rule
from tests.support.waiting import eventually
from tests.support.world import edit_kubeconfig


def test_a_daemon_reports_a_plugin_that_fails_and_runs_it_again(world):
    plugin, proxy = Plugin(world), world.behind_proxy()
    plugin.does("echo 'the SSO session has expired' >&2; exit 3")
    token = token_of(world, "gitsync")
    edit_kubeconfig(world, lambda config: config["users"][0].update(user=plugin.user))
    sha = world.commit(config_map())
    daemon = world.daemon()
    (error,) = daemon.reaches(sync="Failed")["errors"]
    assert "exited with 3: the SSO session has expired" in error["message"]
    eventually(lambda: "the SSO session has expired" in daemon.http.get("/readyz").text)
    assert (daemon.http.get("/healthz").status_code, proxy.requests) == (200, [])
    plugin.gives(token=token)
    daemon.reaches(sync="Synced", revision=sha, errors=[])


def test_a_rotated_token_file_is_read_again(world):
    file, tokens = world.folder / "token", []
    file.write_text("expired")

    def use_file(config):
        tokens.append(config["users"][0]["user"].pop("token"))
        config["users"][0]["user"]["tokenFile"] = str(file)

    edit_kubeconfig(world, use_file)
    world.commit(config_map())
    daemon = world.daemon()
    assert "credentials" in daemon.reaches(sync="Failed")["errors"][0]["message"]
    file.write_text(tokens[0])
    daemon.reaches(sync="Synced", errors=[])


def act_as(world, **fields):
    edit_kubeconfig(world, lambda config: config["users"][0]["user"].update(fields))


def test_a_sync_has_only_the_rights_of_the_user_to_act_as(world):
    act_as(world, **{"as": world.name})
    world.commit(config_map())
    done = world.cli("sync", *world.source_flags())
    assert (done.returncode, f'User "{world.name}" cannot' in done.stdout + done.stderr) == (1, True)
    assert world.get("ConfigMap", "settings") is None


def test_an_apps_account_gains_no_rights_from_the_kubeconfig_and_gives_none(world):
    everything, group = rule("*", "*", "*"), {"kind": "Group", "name": world.name}
    deployer = {"kind": "ServiceAccount", "name": "deployer", "namespace": world.namespace}
    world.create(account("deployer"))
    for name, subject, rules, namespace in (
        ("records", group, [everything], world.state_namespace),
        ("group", group, [rule("secrets", "*")], world.namespace),
        ("deployer", deployer, [rule("configmaps", "*"), rule("*", "list watch", "*")], world.namespace),
    ):
        world.create(role(name, *rules), namespace=namespace)
        world.create(binding(name, name, subject), namespace=namespace)
    act_as(world, **{"as": "someone", "as-groups": [world.name], "as-uid": "7"})
    app = {"serviceAccount": f"{world.namespace}/deployer"}

    # The token's own user may impersonate anyone, but the user that it acts as may not.
    world.commit(config_map())
    status = world.sync(**app)
    assert (status.sync, "may not impersonate" in str(status.errors)) == ("Failed", True)
    assert world.get("ConfigMap", "settings") is None

    world.patch("Role", "group", {"rules": [rule("secrets", "*"), rule("serviceaccounts", "impersonate")]})
    eventually(lambda: world.sync(**app).sync == "Synced")
