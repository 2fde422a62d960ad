"""`gitsync sync` of this version and of the first release, taking turns on one app."""

from tests.support.manifests import config_map, container, deployment, secret, service


def test_each_version_carries_on_from_the_others_record_and_writes_no_object(world, old, new):
    def release(tag):
        return deployment(image=f"web:{tag}", config="settings", secret="password"), config_map(), secret()

    def sync(version, *flags, exit_code=0):
        (status,) = version.json("sync", *world.source_flags(), *flags, exit_code=exit_code)["apps"]
        return status

    good = world.commit(*release(1))
    sync(old, "--wait")
    world.commit(*release(2), service("unknown"))
    assert (sync(old)["sync"], "writtenAs" in world.state()) == ("Synced", False)
    mark = world.mark()
    assert (sync(new)["sync"], world.writes(mark)) == ("Synced", [])

    world.commit(*release(2), service("unknown"), service("created"))
    sync(new)
    new.json("rollback", world.name, "--to", good)
    (kept,) = sync(new, exit_code=1)["kept"]
    assert container(world.get("Deployment", "web"))["image"] == "web:1"
    assert world.names("Service") == {"unknown"}
    assert "does not say whether the app created it" in kept["reason"]

    new.json("resume", world.name)
    assert (sync(new)["sync"], "writtenAs" in world.state()) == ("Synced", True)
    mark = world.mark()
    assert (sync(old)["sync"], world.writes(mark)) == ("Synced", [])
    world.commit(*release(2), service("unknown"))
    sync(old)
    assert world.writes(mark) == [("delete", "services", "created")]
    assert (sync(new)["sync"], len(world.writes(mark))) == ("Synced", 1)
