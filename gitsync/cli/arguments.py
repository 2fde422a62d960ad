"""The arguments of commands that work from an app's record: taken, completed and suggested."""

import dataclasses
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gitsync.cli.options import BadUsage, ClusterFlags
from gitsync.config import dns_label
from gitsync.config.settings import DEFAULT_STATE_NAMESPACE
from gitsync.model.problems import Failure, Problem

_SECONDS_FOR_COMPLETION = 5


def _app_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """The shell is waiting, so a cluster that is slow or refuses just has no names."""
    flags = {field.name: ctx.params.get(field.name) for field in dataclasses.fields(ClusterFlags)}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value}
    if "kubeconfig" in given:
        given["kubeconfig"] = Path(given["kubeconfig"]).expanduser()  # the shell has not yet expanded it
    names: list[str] = []
    with suppress(Failure, TimeoutError):
        # On a thread that can be left behind, since `main` does not wait for threads.
        names = (
            ThreadPoolExecutor().submit(ClusterFlags(**given).store().apps).result(_SECONDS_FOR_COMPLETION)
        )
    return sorted(name for name in names if name.startswith(incomplete))


def to_paste(cluster: ClusterFlags, *words: str) -> str:
    """A command to suggest. Without these flags it could steer an app of that name in another cluster."""
    is_default = cluster.state_namespace == DEFAULT_STATE_NAMESPACE
    flags = {
        "--kubeconfig": cluster.kubeconfig,
        "--context": cluster.context,
        "--state-namespace": None if is_default else cluster.state_namespace,
    }
    given = (word for flag, value in flags.items() if value for word in (flag, str(value)))
    return shlex.join(("gitsync", *words, *given))


def _checked(name: str | None) -> str | None:
    try:
        return None if name is None else dns_label(name)
    except ValueError as error:
        raise BadUsage(Problem(f"an app's name {error}", "`gitsync status` lists the apps")) from None


_APP = typer.Argument(
    metavar="APP", help="The app's name.", show_default=False, callback=_checked, autocompletion=_app_names
)

AppName = Annotated[str, _APP]
OptionalApp = Annotated[str | None, _APP]
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")]
