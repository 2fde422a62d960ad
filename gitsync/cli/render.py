"""`gitsync render`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gitsync.cli.lineup import every_app
from gitsync.cli.options import ClusterFlags, ReadingFlags, SourceFlags, option
from gitsync.cli.output import say, writing
from gitsync.config import AppSpec, Settings
from gitsync.diff.preview import preview
from gitsync.model.files import Tree
from gitsync.model.objects import Rendered
from gitsync.model.redact import printable
from gitsync.render.output import to_yaml
from gitsync.sources.repository import Repository
from gitsync.sources.worktree import Worktree
from gitsync.sync.rendering import AppRenderer, fetch, require_manifests


def render(
    source: SourceFlags,
    cluster: ClusterFlags,
    reading: ReadingFlags,
    worktree: Annotated[Path | None, option("--worktree", "Read this folder's uncommitted files.")] = None,
) -> None:
    """Print the desired set as YAML, with Secret values masked. Needs no cluster.

    Examples:
      gitsync render --worktree . --path deploy
      gitsync render --config apps.yaml --app shop
    """
    if worktree and not (source.repo or source.config):
        source = replace(source, repo=str(worktree.absolute()))
    config, settings, bodies = source.load(), reading.settings(cluster), []
    tree = Worktree(worktree) if worktree else None
    apps, is_whole = every_app(source, config, settings, tree)
    for app in source.chosen(apps):
        if app.vars_from:
            say(
                f"{app.name}: varsFrom is not read without a cluster; give those variables with --var",
                stderr=True,
            )
        rendered = _render(app, settings, tree)
        require_manifests(rendered, app)
        for file, reason in rendered.skipped:
            say(f"skipped {file}: {reason}", "dim", stderr=True)
        bodies += preview(rendered, app, settings)
    text = to_yaml(bodies)
    with writing(sys.stdout):
        # YAML leaves bidi marks as they are. A pipe must get those, since they are part of the values.
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
    if not is_whole:
        raise typer.Exit(1)


def _render(app: AppSpec, settings: Settings, worktree: Tree | None) -> Rendered:
    builder = AppRenderer(app, settings, None)
    repository = Repository(app.repo, settings.cache_dir, auth=app.auth)
    try:
        if worktree:
            return builder.render(worktree)
        sha = repository.resolve(app.ref)
        return builder.render(fetch(repository, app, sha).tree, sha)
    finally:
        builder.close()
        repository.close()
