"""An upgrade writes nothing because an annotation of another tool is now understood."""

import pytest

from tests.support.manifests import annotated, config_map, crd, deployment, job, widget, with_metadata
from tests.support.sops import Key
from tests.support.world import as_yaml

pytestmark = pytest.mark.slow

ARGO, FLUX = "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/"


@pytest.mark.parametrize("change", ["a label", "another object"])
def test_an_upgrade_writes_nothing_and_a_change_applies_the_object_encrypted(
    world, old, new, render_tools, change
):
    key = Key(world.folder / "key")
    definition = crd(world.group)
    definition["spec"]["scope"] = "Cluster"
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = (
        True
    )
    world.create_for_now(definition)
    sealed = annotated(widget(world.group, "sealed", password="correct-horse"), f"{FLUX}decrypt", "Disabled")
    others = (
        annotated(job(), f"{ARGO}hook", "PreSync"),
        annotated(deployment("cache"), f"{ARGO}hook", "PreSync"),
        annotated(
            widget(world.group), f"{ARGO}sync-options", "SkipDryRunOnMissingResource=true,PruneLast=true"
        ),
        annotated(config_map(key="${V:0:3}"), f"{FLUX}ssa", "Merge"),
        annotated(deployment(config="settings"), f"{ARGO}ignore-healthcheck", "true"),
    )
    config = world.config(world.app(vars={"V": "banana"}))

    def commit(body):
        encrypted = key.encrypt(as_yaml(body), "--encrypted-regex=^spec$")
        world.repo.replace({"all.yaml": as_yaml(*others), "sealed.yaml": encrypted})

    def sync(version):
        (status,) = version.json("sync", "--config", config, env={"SOPS_AGE_KEY_FILE": str(key.file)})["apps"]
        return [each["message"] for each in status.get("warnings", ()) if "decrypt" in each["message"]]

    def password():
        return world.request("GET", f"/apis/{world.group}/v1/widgets/sealed")["spec"]["password"]

    commit(sealed)
    sync(old)
    mark = world.mark()
    (warning,) = sync(new)
    assert "an earlier version applied the object decrypted" in warning
    world.repo.commit({"README.md": "unrelated"})
    assert sync(new) == [warning]
    assert (world.writes(mark), password()) == ([], "correct-horse")

    if change == "another object":
        added = key.encrypt(as_yaml(with_metadata(sealed, name="added")), "--encrypted-regex=^spec$")
        world.repo.commit({"added.yaml": added})
    else:
        commit(with_metadata(sealed, labels={"changed": "yes"}))
    assert sync(new) == []
    assert "correct-horse" not in str(world.request("GET", f"/apis/{world.group}/v1/widgets"))
    assert password().startswith("ENC[")
    key.file.unlink()
    mark = world.mark()
    assert (sync(new), world.writes(mark)) == ([], [])
