"""Downloads follow the proxy and CA variables as Helm does."""

import os

import pytest

from gitsync.runtime.http_client import HttpRequest, NoReply, send
from gitsync.runtime.process import ProcessRunner
from tests.support.chart_servers import web_server


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("SSL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server(tmp_path):
    with web_server(tmp_path, keys=tmp_path) as running:
        running.files["/a"] = running.files["http://charts.test/a"] = b"content"
        yield running


def get(url):
    return send(HttpRequest(url), ProcessRunner(), 30).body


def test_a_proxy_may_speak_tls_but_not_any_protocol(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
    monkeypatch.setenv("HTTP_PROXY", server.url)
    assert get("http://charts.test/a") == b"content"
    monkeypatch.setenv("HTTP_PROXY", server.url.replace("https", "socks4"))
    with pytest.raises(NoReply, match="is not written as http://"):
        get("http://charts.test/a")


@pytest.mark.parametrize("trusted", ["ca.pem", "server.pem"])
def test_any_file_in_the_folder_of_cas_is_trusted(server, tmp_path, monkeypatch, trusted):
    (folder := tmp_path / "certs").mkdir()
    (folder / "company.crt").symlink_to(tmp_path / trusted)
    (folder / "README").write_text("no certificate")
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    assert get(f"{server.url}/a") == b"content"
