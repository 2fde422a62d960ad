"""Creates the demo's repository from a folder."""

import os
import shutil
from pathlib import Path

from gitsync.model.problems import Failure, Problem
from gitsync.sources.client import Checkout, GitClient, GitError

_TIMEOUT = 60
# Set in the repository, so that a pasted commit works whatever the user's own settings are.
_SETTINGS = {
    "user.name": "gitsync demo",
    "user.email": "demo@localhost",
    "commit.gpgsign": "false",
    "core.hooksPath": os.devnull,
}


def seed_repository(files: Path, folder: Path) -> None:
    """Copies `files` to `folder`, and commits them there on the branch main."""
    shutil.copytree(files, folder)
    git, checkout = GitClient(str(folder), _TIMEOUT), Checkout(folder)
    try:
        git.run("init", at=checkout, initial_branch="main")
        for key, value in _SETTINGS.items():
            git.run("config", key, value, at=checkout)
        git.run("add", at=checkout, all=True, force=True)
        git.run("commit", at=checkout, message="Deploy the shop")
    except GitError as error:
        raise Failure(Problem(f"cannot create the demo's repository {folder}: {error}")) from None
