import json

import pytest

from tests.support.forked import run_forked, start_fork_server
from tests.support.repo import GitRepo
from tests.support.sops import Key
from tests.support.world import inherited_environment, write_config


class Checkout:
    """A repository, and gitsync's commands with no cluster and no keys."""

    def __init__(self, folder):
        self.folder = folder
        self.repo = GitRepo(folder / "repo")

    def run(self, *arguments):
        environment = {key: value for key, value in inherited_environment().items() if "SOPS" not in key}
        own = {"KUBECONFIG": "/nonexistent", "GITSYNC_CACHE_DIR": str(self.folder / "cache")}
        return run_forked(arguments, environment | own)

    def source(self, *apps, **keys):
        entries = [
            {"repo": self.repo.url, "namespace": "shop"} | app for app in apps or [{"name": "shop"} | keys]
        ]
        return "--config", write_config(self.folder, *entries)

    def check_all(self, files, *flags):
        self.repo.replace(files)
        done = self.run("check", *flags, "-o", "json")
        result = json.loads(done.stdout)
        assert done.returncode == (0 if result["valid"] else 1)
        return result

    def check(self, files, *flags, **keys):
        [app] = self.check_all(files, *self.source(**keys), *flags)["apps"]
        return app


@pytest.fixture
def checkout(tmp_path):
    start_fork_server()
    return Checkout(tmp_path)


@pytest.fixture
def key(render_tools, tmp_path):
    return Key(tmp_path / "key")
