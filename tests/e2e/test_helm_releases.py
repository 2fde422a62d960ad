"""A chart knows whether it is installed or upgraded, and what `lookup` finds, as it would under Helm."""

import json
import subprocess

import pytest

from tests.support.charts import (
    CHART,
    changes_nothing,
    commit_chart,
    config_template,
    hook_template,
    only_if,
    secret_data,
    secret_template,
    set_values,
    synced,
    workload_template,
)
from tests.support.manifests import account, annotated, binding, config_map, crd, role, rule, secret, widget
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("render_tools")

STATE = config_template(
    "state", v='"{{ .Values.v }}"', mode='{{ ternary "new" "existing" .Release.IsInstall }}'
)
REGION = config_template(
    "seen",
    v='"{{ .Values.v }}"',
    region='{{ dig "data" "region" "none" (lookup "v1" "ConfigMap" .Release.Namespace "cloud") }}',
)
FIND_TOKEN = (
    '{{ $token := dig "data" "token" "" (lookup "v1" "Secret" .Release.Namespace "vendor") | b64dec }}\n'
)
TOKEN = "vendor-7f3a9c1e55"


def data(world, name):
    return world.get("ConfigMap", name)["data"]


def started(world):
    return [change.name for change in world.changes if change.verb == "started"]


def modes(world):
    history = json.loads(world.cli("history", world.name, "-o", "json").stdout)["history"]
    return [entry["helmMode"] for entry in reversed(history)]


def test_only_a_change_of_the_chart_or_its_values_is_an_upgrade(world):
    migrate = only_if(".Release.IsUpgrade", hook_template("migrate", "pre-upgrade"))
    commit_chart(world, STATE, migrate, hook_template("seed", "post-install"), values={"v": 1})
    synced(world)
    assert (data(world, "state")["mode"], started(world)) == ("new", ["seed"])
    world.repo.commit({"README.md": "About the chart", "values.yaml": "# A comment\nv: 1\n"})
    changes_nothing(world, interval="1m")

    set_values(world, v=2)
    assert "Job" in world.cli("diff", *world.source_flags()).stdout
    synced(world)
    assert (data(world, "state")["mode"], started(world)) == ("existing", ["migrate"])
    changes_nothing(world)
    assert modes(world) == ["install", "upgrade"]


def test_change_that_only_an_upgrade_shows_and_a_patch_both_start_an_upgrade(world):
    commit_chart(world, STATE, values={"v": 1})
    synced(world)
    synced(world, labels={"team": "shop"})
    assert data(world, "state")["mode"] == "existing"

    world.cli("uninstall", world.name, "--yes").check_returncode()
    synced(world)
    world.repo.commit(
        {"templates/hook.yaml": only_if(".Release.IsUpgrade", hook_template("m", "post-upgrade"))}
    )
    synced(world)
    assert started(world) == ["m"]


def test_what_lookup_finds_is_used_by_the_next_release_and_starts_none(world):
    world.create(config_map("cloud", region="north"))
    commit_chart(world, REGION, values={"v": 1})
    daemon = world.daemon()
    daemon.reaches(sync="Synced")
    assert data(world, "seen")["region"] == "north"

    world.patch("ConfigMap", "cloud", {"data": {"region": "south"}})
    daemon.follow(world.repo.commit({"README.md": "Another file"}))
    daemon.close()
    changes_nothing(world)
    world.delete("ConfigMap", "seen")
    synced(world)
    assert data(world, "seen")["region"] == "north"

    set_values(world, v=2)
    synced(world)
    assert data(world, "seen")["region"] == "south"
    synced(world, helm={"lookup": False})
    assert data(world, "seen")["region"] == "none"
    world.cli("uninstall", world.name, "--yes").check_returncode()
    assert world.names("Secret", world.state_namespace) == {"gitsync.salt"}


def test_held_release_keeps_what_lookup_found_until_it_is_approved(world):
    world.create(config_map("cloud", region="north"))
    commit_chart(world, REGION, values={"v": 1})
    held = world.sync(sync="manual").held
    world.patch("ConfigMap", "cloud", {"data": {"region": "south"}})
    assert world.sync(sync="manual").held.id == held.id
    world.cli("approve", world.name, "--id", held.id).check_returncode()
    synced(world, sync="manual")
    assert data(world, "seen")["region"] == "north"


def test_commit_that_turns_a_lookup_on_replaces_a_held_install(world):
    world.create(config_map("cloud", region="north"))
    commit_chart(world, config_template("seen", v='"1"', region="none"))
    held = world.sync(sync="manual").held
    commit_chart(world, REGION, values={"v": 1})
    assert world.sync(sync="manual").held.id != held.id


def test_resume_after_a_failed_pre_hook_looks_up_again_and_only_then_a_dependent_app_starts(world):
    world.create(config_map("cloud", region="crash"))
    find = '{{ $region := (lookup "v1" "ConfigMap" .Release.Namespace "cloud").data.region }}\n'
    chart = {
        "Chart.yaml": CHART,
        "templates/seen.yaml": REGION,
        "templates/hook.yaml": find + hook_template("migrate", "pre-install", image="run:{{ $region }}"),
    }
    files = {f"chart/{name}": text for name, text in chart.items()}
    world.repo.commit(files | {"last/a.yaml": json.dumps(config_map("last"))})
    last = world.app(name="last", path="last", dependsOn=[world.name])
    daemon = world.daemon(world.app(path="chart"), last)
    daemon.reaches(sync="Failed")
    daemon.reaches("last", message=f"waiting for the app {world.name}, which is Failed")

    world.patch("ConfigMap", "cloud", {"data": {"region": "north"}})
    world.cli("resume", world.name).check_returncode()
    daemon.reaches("last", sync="Synced")
    assert data(world, "seen")["region"] == "north"


def test_crd_that_an_install_creates_from_a_template_starts_no_upgrade(world):
    is_new = f'not (.Capabilities.APIVersions.Has "{world.group}/v1")'
    world.delete_afterwards(crd(world.group))
    commit_chart(world, STATE, only_if(is_new, json.dumps(crd(world.group), indent=1)), values={"v": 1})
    synced(world)
    changes_nothing(world)


def test_chart_sees_lists_cluster_wide_objects_and_only_the_apis_of_the_cluster_and_its_own_crds(world):
    world.create(config_map("cloud"))
    world.create(annotated(config_map("cloud-copy"), "copy-of", "cloud"))
    api, listed = f"{world.group}/v1", 'lookup "v1" "ConfigMap" .Release.Namespace ""'
    seen = config_template(
        "seen",
        names=f'"{{{{ range ({listed}).items }}}}{{{{ .metadata.name }}}} {{{{ end }}}}"',
        system='{{ (lookup "v1" "Namespace" "" "kube-system").metadata.uid }}',
        removed='"{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}"',
        scale='"{{ .Capabilities.APIVersions.Has "apps/v1/Scale" }}"',
        widgets=f'"{{{{ len (lookup "{api}" "Widget" "" "").items }}}}"',
    )
    one = only_if(f'.Capabilities.APIVersions.Has "{api}/Widget"', json.dumps(widget(world.group), indent=1))
    world.delete_afterwards(crd(world.group))
    commit_chart(world, seen, one, files={"crds/widgets.yaml": json.dumps(crd(world.group))})
    synced(world)
    found = data(world, "seen")
    assert set(found.pop("names").split()) - {"kube-root-ca.crt"} == {"cloud"}
    assert found.pop("scale") == "true"
    assert found == {"system": world.uid("Namespace", "kube-system"), "removed": "false", "widgets": "0"}
    assert world.get("Widget", "one")
    changes_nothing(world)


def test_secret_that_lookup_found_is_masked_in_any_form(world):
    world.create(secret("vendor", token=TOKEN))
    copy = config_template("copy", plain="{{ $token }}", derived="{{ $token | upper | trunc 12 }}")
    commit_chart(world, FIND_TOKEN + copy)
    shown = [world.cli("diff", *world.source_flags()).stdout]
    assert "derived" in shown[0]
    synced(world)
    assert data(world, "copy")["plain"] == TOKEN

    commit_chart(world, FIND_TOKEN + '{{ fail (printf "bad token %s, or %s" $token (upper $token)) }}')
    status = world.sync()
    assert "bad token" in status.errors[0].message
    shown += [json.dumps(status), world.state()]
    assert "7f3a9" not in "".join(shown).lower()


def test_lookup_has_only_the_rights_of_the_app_and_a_refusal_leaves_the_last_release_enforced(world):
    world.create(secret("vendor", token=TOKEN))
    for body in (account("deployer"), role("edit", rule("configmaps", "*"))):
        world.create(body)
    subject = {"kind": "ServiceAccount", "name": "deployer", "namespace": world.namespace}
    world.create(binding("edit", "edit", subject))
    tenant = {"serviceAccount": f"{world.namespace}/deployer"}
    commit_chart(world, STATE, values={"v": 1})
    synced(world, **tenant)

    world.repo.commit({"templates/token.yaml": FIND_TOKEN})
    daemon = world.daemon(**tenant)
    (error,) = daemon.reaches(sync="Failed")["errors"]
    assert f'`lookup "v1" "Secret" "{world.namespace}" "vendor"` failed' in error["message"]
    assert "forbidden" in error["message"]
    assert "helm.lookup" in error["fix"]
    world.patch("ConfigMap", "state", {"data": {"mode": "edited"}})
    eventually(lambda: data(world, "state")["mode"] == "new")


def test_lookup_reads_neither_outside_the_scope_nor_the_state_of_gitsync(world):
    world.create_namespace(world.state_namespace)
    world.create_namespace()
    for namespace, name, cause in (
        ("default", "other", "is outside --scope"),
        (world.state_namespace, "gitsync.salt", "gitsync's own state"),
    ):
        commit_chart(world, f'{{{{ $_ := lookup "v1" "Secret" "{namespace}" "{name}" }}}}\n{STATE}')
        done = world.cli("sync", *world.source_flags(), "--scope", world.namespace)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_without_a_cluster_the_output_says_that_lookup_finds_nothing(world):
    base = commit_chart(world, REGION, values={"v": 1})
    set_values(world, v=2)
    rendered = world.cli("render", *world.source_flags())
    assert "region: none" in rendered.stdout
    assert "`lookup` finds nothing" in rendered.stderr
    assert "`lookup` finds nothing" in world.cli("diff", *world.source_flags(), "--base", base).stdout


def test_object_that_the_chart_omits_once_it_finds_it_stays_until_the_values_turn_it_off(world):
    def once(kind, name, template):
        find = f'{{{{ $old := lookup "v1" "{kind}" .Release.Namespace "{name}" }}}}'
        return find + only_if("and .Values.login (not $old)", template)

    templates = (
        once("Secret", "login", secret_template("login", password="{{ randAlphaNum 16 }}")),
        once("ServiceAccount", "robot", json.dumps(account("robot"), indent=1)),
        only_if(".Values.login", workload_template(secret="login")),
    )
    hook = json.dumps(annotated(secret("seed"), "helm.sh/hook", "pre-install"), indent=1)
    templates += (only_if("and .Values.login .Release.IsInstall", hook),)
    commit_chart(world, STATE, *templates, values={"v": 1, "login": True})
    synced(world)
    before = secret_data(world, "login"), world.get("Deployment", "web")["spec"]

    set_values(world, v=2, login=True)
    assert {kept.object.rpartition("/")[2] for kept in synced(world).kept} == {"robot", "seed"}
    assert (secret_data(world, "login"), world.get("Deployment", "web")["spec"]) == before
    changes_nothing(world)

    set_values(world, v=2, login=False)
    synced(world)
    assert world.get("ServiceAccount", "robot") is None
    assert world.get("Secret", "seed")  # as in Helm, a hook outlasts its template


@pytest.mark.parametrize("values", [{"v": 1}, {"v": 2}])
def test_adopting_an_install_of_helm_is_an_upgrade_only_if_the_values_differ(world, values):
    old = '{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}\n'
    login = secret_template(
        "login", password='{{ dig "data" "password" (randAlphaNum 16 | b64enc) $old | b64dec }}'
    )
    commit_chart(
        world, STATE, old + login, workload_template(config="state", secret="login"), values={"v": 1}
    )
    command = "helm", "install", world.name, world.repo.path, "--create-namespace", "-n", world.namespace
    subprocess.run(command, env=world.environment({"HOME": str(world.folder)}), check=True)
    password, template = secret_data(world, "login"), world.get("Deployment", "web")["spec"]["template"]

    synced(world, helm={"values": values})
    assert secret_data(world, "login") == password
    is_same = values == {"v": 1}
    assert (world.get("Deployment", "web")["spec"]["template"] == template) == is_same
    assert data(world, "state")["mode"] == ("new" if is_same else "existing")
    changes_nothing(world, helm={"values": values})


@pytest.mark.parametrize("helm", [{}, {"lookup": False}], ids=["lookup", "no lookup"])
def test_kept_secret_that_only_an_install_renders_restarts_no_pod_at_an_upgrade(world, helm):
    login = secret_template("login", password="{{ randAlphaNum 16 }}")
    login = login.replace("metadata:", "metadata:\n  annotations: {helm.sh/resource-policy: keep}")
    workload = only_if(".Values.login", workload_template(secret="login"))
    templates = STATE, only_if("and .Values.login .Release.IsInstall", login), workload
    commit_chart(world, *templates, values={"v": 1, "login": True})
    synced(world, helm=helm)
    before = secret_data(world, "login"), world.get("Deployment", "web")["spec"]
    for version in (2, 3):
        set_values(world, v=version, login=True)
        synced(world, helm=helm)
        assert (secret_data(world, "login"), world.get("Deployment", "web")["spec"]) == before
        changes_nothing(world, helm=helm)

    set_values(world, v=3, login=False)
    synced(world, helm=helm)
    assert "gitsync.io/owner" not in world.get("Secret", "login")["metadata"]["annotations"]
    changes_nothing(world, helm=helm)
