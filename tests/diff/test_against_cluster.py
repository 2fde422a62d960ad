"""A diff writes nothing, and foretells what a sync then does."""

import json

from tests.diff.helpers import actions, bare, diff_of, entry, everything_shown, fields
from tests.e2e.test_tenants import grant
from tests.support import manifests as m

ENV = "spec.template.spec.containers[name=app].env"


def templates(world):
    return {item["metadata"]["name"]: item["spec"]["template"] for item in world.items("Deployment")}


def about_objects(world, mark):
    return [
        each
        for each in world.plane.audit.since(mark)
        if each.resource and each.resource != "selfsubjectreviews"
    ]


def sync_does_as_foretold(world, diff, **keys):
    before = templates(world)
    status = world.sync(timeout=30, **keys)
    assert status.errors == []
    after = templates(world)
    restarted = {f"Deployment/{name}" for name in before if after.get(name, before[name]) != before[name]}
    assert restarted == set(bare(diff.restarts))
    copies = {item.hashed_name for item in status.objects}

    def did(*verbs):
        return {c.object for c in world.changes if c.verb in verbs and c.name not in copies}

    def foretold(*kinds):
        chosen = (item for item in diff.objects if item.action in kinds)
        return {"/".join(filter(None, (item.kind, item.namespace, item.name))) for item in chosen}

    assert did("created") <= foretold("create")
    assert did("created", "updated", "repaired") == foretold("create", "change", "adopt")
    assert (did("replaced"), did("pruned")) == (set(diff.replaced), set(diff.pruned))
    assert (status.held.objects if status.held else []) == diff.held


def test_a_first_install_then_a_change_of_every_sort(world):
    stays = m.crd(world.group, {"size": {"type": "integer"}}), m.widget(world.group), m.deployment("calm")
    keeper = m.annotated(m.account("keeper"), "prune", "false")
    first = [
        *stays,
        m.config_map(conf="a\nb\nc\n"),
        m.secret(same="stays-the-same", edited="old-password", dropped="dropped-value"),
        m.deployment(config="settings"),
        m.deployment("api", secret="password"),
        m.job(config="settings"),
        m.job("seed"),
        m.account("leaver"),
        keeper,
    ]
    world.delete_afterwards(stays[0])
    diff = diff_of(world, *first)
    assert (diff.errors, diff.counts) == ([], {"create": len(first) + 1})
    assert world.get("Namespace", world.namespace) is world.get("Namespace", world.state_namespace) is None
    sync_does_as_foretold(world, diff)
    diff = diff_of(world)
    assert (diff.objects, diff.matching, diff.exit_code) == ([], len(first), 0)

    diff = diff_of(
        world,
        m.crd(world.group, {"size": {"type": "integer"}, "colour": {"type": "string"}}),
        m.widget(world.group, size=1, colour="red"),
        m.deployment("calm", strategy={"type": "Recreate"}),
        m.config_map(conf="a\nB\nc\n"),
        m.secret(same="stays-the-same", edited="new-password", added="added-value"),
        m.deployment(config="settings"),
        m.deployment("api", "web:2", secret="password"),
        m.job(config="settings"),
        m.job("seed", "migrate:2"),
    )
    assert diff.errors == []
    assert actions(diff) == {
        f"CustomResourceDefinition/widgets.{world.group}": "change",
        **dict.fromkeys(["Widget/one", "ConfigMap/settings", "Secret/password"], "change"),
        **dict.fromkeys(["Deployment/calm", "Deployment/web", "Deployment/api"], "change"),
        "Job/seed": "replace",
        "ServiceAccount/leaver": "prune",
        "ServiceAccount/keeper": "keep",
    }
    assert fields(diff, "Widget/one") == {"spec.colour": (None, "red")}
    assert fields(diff, "ConfigMap/settings") == {"data.conf": ("a\nb\nc\n", "a\nB\nc\n")}
    assert fields(diff, "Secret/password") == {
        "data.edited": ("*** (before)", "*** (after)"),
        "data.dropped": ("***", None),
        "data.added": (None, "***"),
    }
    assert fields(diff, "Deployment/calm")["spec.strategy.type"] == ("RollingUpdate", "Recreate")
    assert list(fields(diff, "Job/seed").values()) == [("migrate:1", "migrate:2")]
    web = entry(diff, "Deployment/web")
    assert (web.fields, web.restarts) == ([], True)
    assert web.reason == f"ConfigMap/{world.namespace}/settings changes"
    shown = everything_shown(diff)
    values = ["stays-the-same", "old-password", "new-password", "dropped-value", "added-value"]
    hashed = world.names("Secret") - {"password"}
    assert [
        text for text in (*values, *map(m.encoded, values), *hashed, "gitsync.io/o") if text in shown
    ] == []
    sync_does_as_foretold(world, diff)


def test_drift_holds_and_hooks(world):
    objects = [m.deployment(replicas=2), m.config_map(), m.account("gone"), m.account("paused")]
    world.deploy(*objects, m.pvc())
    world.kubectl("set", "env", "deployment/web", "DEBUG=on")
    world.patch("ConfigMap", "settings", {"data": {"key": "edited"}}, manager="kubectl-edit")
    world.patch("ServiceAccount", "paused", {"metadata": {"annotations": {"gitsync.io/paused": "true"}}})
    world.delete("ServiceAccount", "gone")
    left = diff_of(world, selfHeal=False)
    assert (set(actions(left).values()), left.exit_code, left.restarts) == ({"keep"}, 0, [])

    diff = diff_of(world, *objects)
    assert fields(diff, "Deployment/web") == {f"{ENV}[name=DEBUG]": ('name: DEBUG\nvalue: "on"\n', None)}
    assert fields(diff, "ConfigMap/settings") == {"data.key": ("edited", "value")}
    assert entry(diff, "ConfigMap/settings").reason == "drift: kubectl-edit changed data.key"
    assert actions(diff)["ServiceAccount/paused"] == "keep"
    assert bare(diff.held) == ["PersistentVolumeClaim/data"]
    sync_does_as_foretold(world, diff)

    hooks = [
        m.annotated(m.job("before"), "hook", "pre"),
        m.annotated(m.job("install"), "helm.sh/hook", "pre-install"),
        m.annotated(m.job("alarm"), "hook", "fail"),
    ]
    diff = diff_of(world, *objects, *hooks, sync="manual")
    assert [item.name for item in diff.objects if item.action == "hook"] == ["before"]
    assert "gitsync approve" in diff.notes[0]


def test_the_trial_on_what_kubectl_deployed(world):
    same = [m.config_map(), m.secret(), m.deployment(config="settings", secret="password"), m.service()]
    marked = m.with_metadata(m.account("flux"), labels={"kustomize.toolkit.fluxcd.io/name": "shop"})
    earlier = [
        m.deployment("parked", env={"OLD": "1"}),
        m.deployment("api", config="settings", env={"OLD": "1"}),
    ]
    world.kubectl("apply", "-f", "-", objects=[*same, marked, *earlier, m.service("moved", port=81)])

    later = [m.deployment("parked"), m.deployment("api", "web:2", config="settings"), m.service("moved")]
    diff = diff_of(world, *same, m.account("flux"), *later)
    assert (diff.errors, diff.matching, diff.counts) == ([], 6, {"adopt": 6, "change": 2})
    assert bare(diff.restarts) == ["Deployment/api"]
    assert fields(diff, "Deployment/api") == {
        "spec.template.spec.containers[name=app].image": ("web:1", "web:2"),
        f"{ENV}[name=OLD]": ('name: OLD\nvalue: "1"\n', None),
    }
    assert fields(diff, "Service/moved")["spec.ports[name=http].port"] == ("81", "80")
    assert m.encoded("correct horse") not in everything_shown(diff)
    sync_does_as_foretold(world, diff)


def test_the_command_and_its_exit_codes(world, gitsync):
    world.deploy(m.config_map(conf="one\ntwo\n"), m.secret(), m.deployment(config="settings"))
    done = gitsync("diff", *world.source_flags())
    assert (done.code, done.out) == (0, f"{world.name}: 3 match, nothing to do\n")

    file = world.repo.path / "configmap-settings.yaml"
    file.write_text(json.dumps(m.config_map(conf="one\n\x1b[2Jthree\n")))
    done = gitsync("diff", "--worktree", world.repo.path, *world.source_flags()[2:])
    assert done.code == 1
    assert "  data.conf:\n    one\n-   two\n+   \\x1b[2Jthree\n" in done.out
    assert done.out.splitlines()[-3:] == [
        "Restarts:",
        f"  Deployment/{world.namespace}/web: ConfigMap/{world.namespace}/settings changes",
        f"{world.name}: 1 matches, 2 to change, 1 to restart",
    ]

    world.commit(m.secret(), m.deployment(replicas="correct horse"), m.service(type="correct horse"))
    done = gitsync("diff", *world.source_flags(), "-o", "json")
    errors = done.json["apps"][0]["errors"]
    assert (done.code, [error["file"] for error in errors]) == (
        2,
        ["deployment-web.yaml", "service-web.yaml"],
    )
    assert "***" in errors[1]["message"]
    assert "correct horse" not in done.out + done.err

    done = gitsync("diff", *world.source_flags(), "--base", "mian")
    assert (done.code, done.err.startswith("error: --base: ")) == (2, True)


def test_a_diff_keeps_to_the_scope_and_to_the_apps_account(world, gitsync):
    ns, deployer = world.namespace, f"system:serviceaccount:{world.namespace}:deployer"
    keys = {"serviceAccount": f"{ns}/deployer"}
    world.create(m.secret("private", KEY="not for this app"), namespace=world.state_namespace)
    grant(world, {"kind": "ServiceAccount", "name": "deployer", "namespace": ns}, ns)
    world.kubectl("apply", "-f", "-", objects=[m.deployment("parked", env={"OLD": "1"})])
    world.deploy(m.config_map(), m.deployment(config="settings"), m.account("leaver"), **keys)
    objects = m.config_map(key="next"), m.deployment(config="settings"), m.deployment("parked", "web:2")

    mark = world.mark()
    diff = diff_of(world, *objects, **keys)
    assert (diff.errors, diff.counts) == ([], {"change": 3, "prune": 1})
    as_account = world.plane.audit.since(mark, deployer)
    as_itself = [each for each in about_objects(world, mark) if each not in as_account]
    assert {each.namespace for each in as_itself} == {world.state_namespace}
    assert {"get", "patch"} <= {each.verb for each in as_account}

    private = m.with_metadata(m.secret("private"), namespace=world.state_namespace)
    diff = diff_of(world, *objects, private, **keys)
    assert ("Secret/private" in actions(diff), "deployer" in diff.errors[0].message) == (False, True)
    refused = diff_of(world, varsFrom=[{"secret": f"{world.state_namespace}/private"}], **keys)
    assert (refused.exit_code, refused.objects, "forbidden" in refused.errors[0].message) == (2, [], True)

    def in_scope():
        done = gitsync("diff", *world.source_flags(), "--scope", ns, "-o", "json")
        return done.code, done.json["apps"][0]

    mark = world.mark()
    world.commit(*objects)
    code, shown = in_scope()
    assert (code, shown["counts"]) == (1, diff.counts)
    world.commit(*objects, private, m.namespace(f"{ns}-more"))
    code, shown = in_scope()
    causes = {error["message"].partition(",")[0] for error in shown["errors"]}
    assert (code, causes) == (2, {"it is cluster-wide", "it is outside --scope"})
    asked = about_objects(world, mark)
    assert {each.namespace for each in asked} == {ns, world.state_namespace}
    assert [each for each in asked if each.name == "private" or each.is_write] == []
