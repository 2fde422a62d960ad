import os
import tempfile

import pytest

from gitsync.sandbox.programs import ensure_render_tools
from tests.cli.conftest import gitsync  # noqa: F401
from tests.support.chart_servers import web_server
from tests.support.sops import Key


@pytest.fixture
def tools(monkeypatch, tmp_path):
    """Puts the real tools on PATH, and checks that no private folder outlives the test."""
    monkeypatch.setenv("PATH", str(ensure_render_tools()), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


@pytest.fixture
def key(tools, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", "key")
    return Key(tmp_path / "key")


@pytest.fixture
def server(tmp_path):
    with web_server(tmp_path) as running:
        yield running
