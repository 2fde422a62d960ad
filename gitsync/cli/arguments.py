"""Looks at a command's arguments before they are parsed, since a parser that fails tells nothing of them."""

from copy import copy
from typing import Any

import typer

from gitsync.cli.output import say

# Each chooses what a command works on. The last value counts, since scripts override flags by appending.
_ONLY_ONCE = {
    "--config": "put the apps into one file",
    "--repo": "list the apps in a file, and pass it with --config",
    "--path": "use a glob such as 'apps/*', or list the apps in a file and pass it with --config",
    "--ref": "run the command once for each",
    "--base": "run the command once for each",
    "--worktree": "run the command once for each",
    "--revision": "run the command once for each",
}


def given_flags(command: Any, arguments: list[str]) -> dict[str, list[str]]:
    """Returns every value of each flag that takes one. It skips what it does not understand."""
    lenient = copy(command)
    lenient.params = [copy(each) for each in command.params if each.opts[0].startswith("-")]
    flags = [each for each in lenient.params if not each.is_flag]
    for flag in flags:
        flag.multiple = True
    context = typer.Context(lenient, resilient_parsing=True, ignore_unknown_options=True)
    values, _, _ = lenient.make_parser(context).parse_args(list(arguments))
    return {flag.opts[0]: values[flag.name] for flag in flags if flag.name in values}


def warn_of_repeats(given: dict[str, list[str]]) -> None:
    for flag, fix in _ONLY_ONCE.items():
        if len(set(given.get(flag, ()))) > 1:
            say(f"warning: only the last {flag} counts; to cover all, {fix}", "yellow", stderr=True)
