"""Lists and watches under expired page tokens, Retry-After and proxies."""

import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.cluster.watch import Watch
from gitsync.model.kinds import CONFIG_MAP
from tests.support.forward_proxies import ForwardProxy
from tests.support.manifests import config_map
from tests.support.proxy import Refusal, plane_tls
from tests.support.waiting import eventually
from tests.support.world import edit_kubeconfig


@pytest.fixture
def proxy(world, monkeypatch):
    monkeypatch.setattr("gitsync.cluster.client._FULL_PAGE", 1)
    for name in "bc":
        world.create(config_map(name))
    return world.behind_proxy()


def names(bodies):
    return [name for body in bodies if len(name := body["metadata"]["name"]) == 1]


def watched(world):
    seen = SimpleNamespace(lists=[], changes=[], failures=[])
    handler = SimpleNamespace(
        listed=lambda bodies: seen.lists.append(names(bodies)),
        changed=lambda body, deleted: seen.changes.extend(names([body])),
        failed=seen.failures.append,
    )
    cluster = Cluster(Connection.open(world.kubeconfig))
    seen.watch = Watch(cluster, CONFIG_MAP, handler, timeout=600, namespace=world.namespace)
    world.callback(seen.watch.stop)
    return seen


def test_a_list_whose_page_token_expires_has_every_object_once(world, proxy):
    proxy.interfere = lambda request: Refusal(410) if "continue=" in request.path else None
    bodies = Cluster(Connection.open(world.kubeconfig)).items(CONFIG_MAP, world.namespace)
    first = next(bodies)
    world.create(config_map("a"))
    assert names([first, *bodies]) == ["b", "a", "c"]


def test_a_watch_whose_page_token_expires_lists_again_with_no_error(world, proxy):
    proxy.interfere = lambda request: Refusal(410) if "continue=" in request.path else None
    seen = watched(world)
    assert (eventually(lambda: seen.lists), seen.failures) == ([["b", "c"]], [])


@pytest.mark.parametrize("is_long", [False, True])
def test_a_watch_waits_as_long_as_the_server_asks(world, proxy, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr("gitsync.cluster.watch._LONGEST_UNREPORTED_WAIT", 0.5)
    after_the_refusal = []

    def interfere(request):
        if request.is_watch or after_the_refusal:
            after_the_refusal.append(time.monotonic())
        return Refusal(429, retry_after=1) if len(after_the_refusal) == 1 else None

    proxy.interfere = interfere
    seen = watched(world)
    eventually(lambda: sum(request.is_watch for request in proxy.requests) == 2)
    world.create(config_map("d"))
    eventually(lambda: seen.changes == ["d"])
    assert after_the_refusal[1] - after_the_refusal[0] >= 1
    assert (len(seen.lists), len(seen.failures)) == ((2, 1) if is_long else (1, 0))


@pytest.mark.parametrize("scheme", ["https", "socks5"])
def test_a_watch_through_a_proxy_sees_changes_and_can_be_interrupted(world, scheme):
    tls = plane_tls(world.plane) if scheme == "https" else None
    proxy = world.enter_context(ForwardProxy(urlsplit(world.plane.url).port, tls))
    through = {"proxy-url": f"{scheme}://{proxy.address}"}
    edit_kubeconfig(world, lambda config: config["clusters"][0]["cluster"].update(through))
    seen = watched(world)
    eventually(lambda: seen.lists)
    world.create(config_map("a"))
    eventually(lambda: seen.changes == ["a"])
    seen.watch.list_again()
    eventually(lambda: seen.lists == [[], ["a"]])
    assert proxy.passages
