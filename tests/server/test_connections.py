"""Clients that are idle, slow or many use up neither descriptors nor the daemon's attention."""

import asyncio
import select
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.responses import Response, StreamingResponse

from gitsync.server.listener import Deadlines, Listener
from tests.support.daemons import http_client, listening_url
from tests.support.manifests import config_map
from tests.support.waiting import eventually
from tests.support.world import GITSYNC

EVENTS = b"GET /api/v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n"
STALLED = {
    "silent": b"",
    "half a head": b"GET /healthz HTTP/1.1\r\nHost: loc",
    "half a body": b"POST /webhook HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{",
    "idle after a reply": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
}


@pytest.fixture
def connect():
    opened = []

    def connect(url, sent=b""):
        opened.append(client := socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=45))
        client.sendall(sent)
        return client

    yield connect
    for client in opened:
        client.close()


def is_hung_up_on(client):
    """Takes what has arrived, and does not wait for more."""
    try:
        while select.select([client], [], [], 0)[0]:
            if not client.recv(65536):
                return True
    except ConnectionError:
        return True
    return False


def test_more_clients_than_descriptors_starve_neither_git_nor_the_probes(world, connect):
    program = ("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *GITSYNC)
    flags = "--listen=127.0.0.1:0", "--interval=200ms", *world.source_flags()
    world.commit(config_map())
    url = listening_url(process := world.spawn("run", *flags, program=program))

    def healthz():
        with http_client(url) as fresh:
            return fresh.get("/healthz").status_code

    assert (stream := connect(url, EVENTS)).recv(12) == b"HTTP/1.1 200"
    for sent in [*STALLED.values()] * 100:
        connect(url, sent)
    assert (healthz(), is_hung_up_on(stream)) == (200, False)

    for _ in range(300):
        connect(url, EVENTS)
    assert healthz() == 200
    world.commit(config_map(), config_map("later"))
    eventually(lambda: world.get("ConfigMap", "later"))
    assert [text for text in ("Too many open files", "Traceback") if text in process.log.read_text()] == []


class Site:
    """Answers at once, without reading a body. `/endless` never ends, and notes when it is stopped."""

    def __init__(self):
        self.has_stopped_sending = False

    async def __call__(self, scope, receive, send):
        async def chunks():
            while True:
                yield await asyncio.sleep(0, bytes(65536))

        is_endless = scope["path"] == "/endless"
        await (StreamingResponse(chunks()) if is_endless else Response("ok"))(scope, receive, send)
        self.has_stopped_sending |= is_endless


@pytest.fixture
def serve(request):
    def serve(site, **short):
        listener = Listener("127.0.0.1", 0, Deadlines(**dict.fromkeys(Deadlines._fields, 600) | short))
        request.addfinalizer(listener.stop)
        listener.start(site)
        return listener.url

    return serve


@pytest.mark.parametrize(
    ("deadline", "ended"),
    [
        ("head", {"silent", "half a head"}),
        ("body", {"half a body"}),
        ("idle", {"idle after a reply", "half a body"}),  # the site has answered both
    ],
)
def test_a_stalled_client_is_hung_up_on_at_its_own_deadline(serve, connect, deadline, ended):
    url = serve(Site(), **{deadline: 0.3})
    clients = {name: connect(url, sent) for name, sent in STALLED.items()}
    eventually(lambda: {name for name, client in clients.items() if is_hung_up_on(client)} == ended)
    assert httpx.get(url, trust_env=False, verify=False).text == "ok"


def test_a_trickle_of_bytes_does_not_move_the_deadline(serve, connect):
    client = connect(serve(Site(), head=0.3), STALLED["idle after a reply"] + STALLED["half a head"])

    def trickle():
        try:
            client.send(b"a")
        except ConnectionError:
            return True
        return is_hung_up_on(client)

    eventually(trickle)


def test_a_client_that_never_reads_is_hung_up_on(serve, connect):
    connect(serve(site := Site(), reading=0.3), b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n")
    eventually(lambda: site.has_stopped_sending)
