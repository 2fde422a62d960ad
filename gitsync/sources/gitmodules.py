"""Where a commit says that its submodules are. That is the repository's text, so it is not trusted."""

from __future__ import annotations

import posixpath
import re

from gitsync.model.files import Tree
from gitsync.model.limits import MIB
from gitsync.model.problems import Failure, Problem
from gitsync.sources.client import GitClient, GitError
from gitsync.sources.remote import Remote

_FILE = ".gitmodules"
_LARGEST = MIB
_SERVER_AND_PATH = re.compile(r"([\w+]+://[^/]*/?|(?:[^/\[]*\[[^\]]*\]|[^/:]*):/?)(.*)")


def addresses(git: GitClient, tree: Tree) -> dict[str, str]:
    """Each submodule's URL as written, by its path."""
    file = tree.files.get(_FILE)
    if file is None or file.kind != "file":
        return {}
    if file.size > _LARGEST:
        raise Failure(Problem(f"{_FILE} is over {_LARGEST // MIB} MiB", "remove what is no submodule's"))
    [content] = tree.read([file])
    try:
        listing = git.run("config", stdin=content, file="-", no_includes=True, null=True, list=True)
    except GitError as error:
        raise Failure(Problem(f"{_FILE} is malformed: {error}", "mend it in a new commit")) from None
    settings = dict(
        entry.partition("\n")[::2] for entry in listing.decode(errors="surrogateescape").split("\0")
    )
    return {
        posixpath.normpath(path): settings.get(f"{key.removesuffix('.path')}.url", "")
        for key, path in settings.items()
        if key.startswith("submodule.") and key.endswith(".path")
    }


def locate(address: str | None, parent: Remote) -> Remote:
    if not address:
        raise Failure(Problem(f"{_FILE} gives it no URL", "add it with git submodule add, or git rm it"))
    if address.startswith(("./", "../")):
        address = _beside(parent, address)
    remote = Remote(address, top=parent.top)
    remote.check()
    if remote.is_local and not parent.is_local:
        message = "its URL is a local path, which only a local repository may name"
        raise Failure(Problem(message, f"give it a relative, https:// or SSH URL in {_FILE}"))
    return remote


def _beside(parent: Remote, relative: str) -> str:
    if parent.local_path:
        return posixpath.normpath(parent.local_path / relative)
    parts = _SERVER_AND_PATH.fullmatch(parent.url)
    assert parts  # the parent's address passed its check
    server, path = parts[1], posixpath.normpath(posixpath.join(parts[2], relative))
    if path.split("/")[0] == "..":
        raise Failure(Problem(f"its relative URL leads out of {server}", f"correct it in {_FILE}"))
    return f"{server}/{path}" if "://" in server and not server.endswith("/") else server + path
