"""`gitsync render`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from gitsync.cli.options import ClusterFlags, RenderFlags, SourceFlags, WorktreeFolder, option
from gitsync.cli.output import say, write_utf8
from gitsync.config import AppSpec, Settings
from gitsync.diff.preview import preview
from gitsync.model.files import Tree
from gitsync.model.objects import Rendered
from gitsync.model.redact import printable
from gitsync.render.helm.template import NO_LOOKUP
from gitsync.render.helm.values_from import VALUES_NOT_READ
from gitsync.render.output import to_yaml
from gitsync.render.sops.placeholders import is_stand_in
from gitsync.sources.repository import Repository
from gitsync.sources.worktree import Worktree
from gitsync.sync.rendering import AppRenderer, fetch, require_manifests

_DECRYPT_HELP = (
    "Decrypt SOPS files. With --no-decrypt, placeholders replace the values, and no key is needed."
)


def render(
    source: SourceFlags,
    cluster: ClusterFlags,
    rendering: RenderFlags,
    worktree: WorktreeFolder = None,
    decrypt: Annotated[bool, option("--decrypt/--no-decrypt", _DECRYPT_HELP)] = True,
) -> None:
    """Print the objects that a sync would apply, as YAML with Secret values masked. Needs no cluster.

    Examples:
      gitsync render --worktree . --path deploy
      gitsync render --config apps.yaml --app shop
      gitsync render --worktree . --path deploy --no-decrypt | conftest test -
    """
    config, settings, bodies = source.load(worktree), rendering.settings(cluster), []
    tree = Worktree(worktree) if worktree else None
    apps, is_complete = source.read_apps(config, settings, tree)
    for app in source.chosen(apps):
        if app.vars_from:
            warning = "varsFrom is not read without a cluster; give those variables with --var"
            say(f"{app.name}: {warning}", stderr=True)
        if app.values_from:
            say(f"{app.name}: {VALUES_NOT_READ}", stderr=True)
        rendered = _render(app, settings, tree, keyless=not decrypt)
        require_manifests(rendered, app)
        if rendered.has_blind_lookup:
            say(f"{app.name}: {NO_LOOKUP}", stderr=True)
        for file, reason in rendered.skipped:
            say(f"skipped {file}: {reason}", "dim", stderr=True)
        for manifest in () if decrypt else rendered.manifests:
            if is_stand_in(manifest.body):
                say(
                    f"{manifest.origin}: the whole object is encrypted, so a Secret stands in for it",
                    stderr=True,
                )
        bodies += preview(rendered, app, settings, keyless=not decrypt)
    text = to_yaml(bodies)
    # YAML does not escape bidi marks. A pipe must get them unchanged, since they are part of the values.
    write_utf8(printable(text) if sys.stdout.isatty() else text)
    if not is_complete:
        raise typer.Exit(1)


def _render(app: AppSpec, settings: Settings, worktree: Tree | None, *, keyless: bool) -> Rendered:
    repository = Repository.at(app.address, settings.cache_dir)
    with closing(repository), closing(AppRenderer(app, settings, None, keyless=keyless)) as renderer:
        if worktree:
            return renderer.render(worktree)
        sha = repository.resolve(app.ref)
        return renderer.render(fetch(repository, app, sha).tree, sha)
