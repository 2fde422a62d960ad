"""`gitsync diff`."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import typer

from gitsync.cli.diff_lines import Line, compared, has_details, object_lines, summary_lines, verdict
from gitsync.cli.diff_markdown import as_markdown
from gitsync.cli.lineup import every_app
from gitsync.cli.options import ClusterFlags, ReadingFlags, SourceFlags, option
from gitsync.cli.output import say, say_failure, say_json, writing
from gitsync.controller.diffs import Sources, against_cluster, apps_at, since
from gitsync.model.diff import Diff
from gitsync.model.problems import Failure
from gitsync.sources.worktree import Worktree
from gitsync.sync.siblings import AppDirectory

Format = Literal["text", "markdown", "json"]
log = logging.getLogger(__name__)


def diff(
    source: SourceFlags,
    cluster: ClusterFlags,
    reading: ReadingFlags,
    base: Annotated[str | None, option("--base", "Compare with this ref, in place of the cluster.")] = None,
    worktree: Annotated[Path | None, option("--worktree", "Read this folder's uncommitted files.")] = None,
    output: Annotated[Format, typer.Option("--output", "-o", help="The format.")] = "text",
) -> None:
    """Show what a sync would do, and write nothing. Exits with 0 for no changes, 1 for some, 2 on an error.

    Examples:
      gitsync diff --repo . --path deploy --namespace shop
      gitsync diff --config apps.yaml --worktree .
      gitsync diff --worktree . --path deploy --base origin/main -o markdown
    """
    if worktree and not (source.repo or source.config):
        source = replace(source, repo=str(worktree.absolute()))
    try:
        config, settings = source.load(), reading.settings(cluster)
        tree = Worktree(worktree) if worktree else None
        apps, is_whole = every_app(source, config, settings, tree)
        with Sources(settings, worktree, tree) as sources:
            if base is None:
                chosen, connected = source.chosen(apps), cluster.home()
                diffs = _say(
                    against_cluster(chosen, AppDirectory(apps, settings), connected, sources), output
                )
            else:
                old, new = apps_at(base, config, sources), {app.name: app for app in apps}
                names = [app.name for app in source.chosen(list((old | new).values()))]
                diffs = _say(since(base, names, old, new, sources), output)
    except Failure as failure:
        say_failure(failure)
        raise typer.Exit(2) from None
    except Exception:  # Python's own exit code, 1, would pass for "some changes"
        log.exception("internal error")
        raise typer.Exit(2) from None
    if not is_whole or any(each.errors for each in diffs):
        raise typer.Exit(2)
    if any(each.has_changes for each in diffs):
        raise typer.Exit(1)


def _say(coming: Iterator[Diff], output: Format) -> list[Diff]:
    diffs = []
    for each in coming:
        diffs.append(each)
        if output == "text":
            for style, lines in groupby(_text(each), key=lambda line: line.style):
                say("\n".join(line.text for line in lines), style)
        for error in each.errors:
            say(f"error: {error}", "red", stderr=True)
        if output == "text":
            say(f"{each.app}: {verdict(each)}", "bold")
    if output == "markdown":
        with writing(sys.stdout):
            sys.stdout.buffer.write(as_markdown(diffs).encode())
    elif output == "json":
        say_json({"apps": [each.model_dump(mode="json") for each in diffs]})
    return diffs


def _text(diff: Diff) -> Iterator[Line]:
    if any(map(has_details, diff.objects)):
        yield Line(f"{diff.app}: {compared(diff)}\n", "dim")
    for item in filter(has_details, diff.objects):
        yield from object_lines(item)
        yield Line("")
    yield from summary_lines(diff)
