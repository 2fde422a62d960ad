"""Downloads and notifications read the proxy variables as Go does."""

import os

import pytest

from gitsync.model.problems import Failure
from gitsync.runtime.http_client import HttpRequest, NoReply, send
from gitsync.runtime.process import ProcessRunner
from gitsync.runtime.proxies import proxy_for
from gitsync.signals.receivers import Receiver as NotificationReceiver
from tests.signals.receiver import Receiver
from tests.support.forward_proxies import ForwardProxy


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "127.0.0.2:5000", "charts.test"),
        ("", "localhost", "localhost.test"),
        ("", "[::1]", "[fd00::1]"),
        ("", "[::ffff:127.0.0.1]", "[::ffff:10.0.0.1]"),
        ("other, 10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("10.0.0.1:80", "10.0.0.1", "10.0.0.1:81"),
        ("0.1,10.0.0.2", "10.0.0.2:81", "10.0.0.1"),
        ("FD00::/8", "[fd12::1]:81", "[fe00::1]"),
        ("fd00::1", "[FD00:0::1]:81", "[fd00::2]"),
        ("[fd00::1]:81", "[fd00::1]:81", "[fd00::1]"),
        ("corp.test", "a.b.CORP.test", "notcorp.test"),
        (".corp.test", "a.corp.test", "corp.test"),
        ("*.Corp.test", "charts.corp.test", "corp.test"),
        ("corp.test:80", "corp.test", "corp.test:8080"),
        (",.,:80,bücher.test", "xn--bcher-kva.test", "other.test"),
    ],
)
def test_no_proxy_and_loopback_addresses_are_reached_directly(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTP_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert [proxy_for(f"http://{host}/") for host in (direct, proxied)] == [None, "http://proxy.test:3128"]


def download(url, folder):
    send(HttpRequest(url, body="{}"), ProcessRunner(), 30)


def notify(url, folder):
    (folder / "url").write_text(url)
    NotificationReceiver("webhook", folder / "url", None, None, None).send({}, "", 30)


@pytest.mark.parametrize("request_to", [download, notify])
def test_each_client_takes_the_chosen_way(tmp_path, monkeypatch, request_to):
    with Receiver(tmp_path) as server, ForwardProxy(server.server_port) as proxy:
        target = f"0.0.0.0:{server.server_port}"  # it leads to this machine, but does not count as loopback
        for scheme, no_proxy in (("http", "10.0.0.0/8"), ("socks5", ""), ("http", "::1, 0.0.0.0/8")):
            monkeypatch.setenv("http_proxy", f"{scheme}://me:p%40ss@{proxy.address}")
            monkeypatch.setenv("no_proxy", no_proxy)
            request_to(f"http://{target}/", tmp_path)
        assert len(server.posts) == 3
        assert proxy.passages == [("POST", target, "me:p@ss"), ("SOCKS5", target, "me:p@ss")]

        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("HTTP_PROXY", f"ftp://me:hunter2@{proxy.address}")
        with pytest.raises((Failure, NoReply), match="HTTP_PROXY is not written as") as refusal:
            request_to(f"http://{target}/", tmp_path)
        assert "hunter2" not in str(refusal.value)
