import pytest

from tests.cli.conftest import gitsync  # noqa: F401
from tests.support.repo import GitRepo
from tests.support.sops import Key


@pytest.fixture
def repo(tmp_path):
    return GitRepo(tmp_path / "checkout")


@pytest.fixture
def key(render_tools, tmp_path):
    """No gitsync has it, until a test sets SOPS_AGE_KEY_FILE."""
    return Key(tmp_path / "key")
