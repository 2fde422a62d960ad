"""The apps that SOURCE names, for the commands that read Git once."""

from gitsync.apps.registry import load_apps
from gitsync.cli.options import BadUsage, SourceFlags
from gitsync.cli.output import say_failure
from gitsync.config import AppSpec, Settings
from gitsync.config.loading import Config
from gitsync.model.files import Tree
from gitsync.model.problems import Failure


def every_app(
    source: SourceFlags, config: Config, settings: Settings, worktree: Tree | None = None
) -> tuple[list[AppSpec], bool]:
    """Also says whether all that was asked for is among them."""
    lineup = load_apps(config, settings, worktree)
    if lineup.config_errors:
        raise BadUsage(*lineup.config_errors)
    if lineup.git_errors:
        raise Failure(*dict.fromkeys(lineup.git_errors))
    is_whole = not lineup.skipped or source.app in lineup.apps
    if not is_whole:
        say_failure(Failure(*lineup.skipped))
    return list(lineup.apps.values()), is_whole
