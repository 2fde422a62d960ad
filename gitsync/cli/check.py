"""`gitsync check`."""

from gitsync.cli.options import ClusterFlags, RenderFlags, SourceFlags, WorktreeFolder
from gitsync.cli.output import say
from gitsync.cli.render import _render
from gitsync.sources.worktree import Worktree


def check(
    source: SourceFlags, cluster: ClusterFlags, rendering: RenderFlags, worktree: WorktreeFolder = None
) -> None:
    """Check that a commit renders.

    Examples:
      gitsync check --worktree . --path deploy
    """
    config, settings = source.load(worktree), rendering.settings(cluster)
    tree = Worktree(worktree) if worktree else None
    for app in source.chosen(source.read_apps(config, settings, tree)[0]):
        _render(app, settings, tree)
        say(f"{app.name} renders")
