"""The flags that commands share, in groups. Each can also be set as GITSYNC_<FLAG>."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gitsync.config import AppSpec, Settings, dns_label
from gitsync.config.loading import Config, config_from_flags, load_config
from gitsync.config.settings import DEFAULT_STATE_NAMESPACE
from gitsync.model.durations import parse_duration
from gitsync.model.limits import Limits
from gitsync.model.problems import Failure, Problem

if TYPE_CHECKING:
    from gitsync.cluster.client import Cluster
    from gitsync.cluster.connection import Connection
    from gitsync.store.store import Store


class BadUsage(Failure):
    """The command line or the config file is wrong."""


def option(flag: str, text: str, panel: str | None = None, **details: Any) -> Any:
    variable = "GITSYNC_" + flag.removeprefix("--").partition("/")[0].upper().replace("-", "_")
    return typer.Option(flag, help=text, envvar=variable, show_envvar=False, rich_help_panel=panel, **details)


def seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadUsage(Problem(f"{flag} {error}")) from None


_LONGEST_LEASE = 3600
_APP, _CLUSTER, _LIMITS = "App", "Cluster", "Limits"


@dataclass
class SourceFlags:
    config: Annotated[Path | None, option("--config", "A file of apps, in place of --repo.", _APP)] = None
    app: Annotated[str | None, option("--app", "Only this app of the config or glob.", _APP)] = None
    repo: Annotated[str | None, option("--repo", "A Git URL or a local path.", _APP)] = None
    ref: Annotated[str | None, option("--ref", "A branch, tag, commit, refs/… or semver:RANGE.", _APP)] = None
    path: Annotated[str | None, option("--path", "A folder, one file, or a glob such as apps/*.", _APP)] = (
        None
    )
    name: Annotated[str | None, option("--name", "The app's name, a DNS label.", _APP)] = None
    namespace: Annotated[str | None, option("--namespace", "For objects that have none.", _APP)] = None
    interval: Annotated[str | None, option("--interval", "How often to poll Git (10s).", _APP)] = None
    var: Annotated[list[str] | None, option("--var", "K=V for ${K} in manifests. Repeatable.", _APP)] = None
    hash: Annotated[bool, option("--hash/--no-hash", "Give mounted config hashed copies.", _APP)] = True
    prune: Annotated[bool, option("--prune/--no-prune", "Delete what leaves Git.", _APP)] = True
    self_heal: Annotated[bool, option("--self-heal/--no-self-heal", "Repair drift.", _APP)] = True

    def load(self) -> Config:
        """With the apps that --app leaves out, since objects can be handed over to them."""
        from gitsync.apps.validation import validate_apps

        try:
            config = self._from_config(self.config) if self.config else self._from_flags()
            validate_apps(config.entries)
        except Failure as failure:
            raise BadUsage(*failure.problems) from None
        if not config.needs_git:
            self.chosen([entry.app for entry in config.entries])
        return config

    def chosen(self, apps: list[AppSpec]) -> list[AppSpec]:
        chosen = [app for app in apps if self.app in (None, app.name)]
        if self.app is not None and not chosen:
            names = ", ".join(app.name for app in apps)
            raise BadUsage(Problem(f"there is no app named {self.app}", f"give --app one of {names}"))
        return chosen

    def _identity(self) -> dict[str, str]:
        flags = {key: getattr(self, key) for key in ("repo", "ref", "path", "name", "namespace")}
        return {key: value for key, value in flags.items() if value is not None}

    def _overrides(self) -> dict[str, Any]:
        switches = {"hash": self.hash, "prune": self.prune, "selfHeal": self.self_heal}
        overrides: dict[str, Any] = {key: False for key, on in switches.items() if not on}
        if self.interval is not None:
            overrides["interval"] = self.interval
        if self.var:
            if not all("=" in pair for pair in self.var):
                raise Failure(Problem("--var takes K=V", "in GITSYNC_VAR, spaces separate the pairs"))
            if any("\ud800" <= character <= "\udfff" for pair in self.var for character in pair):
                raise Failure(Problem("--var is not valid UTF-8", "encode the value, for instance as base64"))
            overrides["vars"] = dict(pair.split("=", 1) for pair in self.var)
        return overrides

    def _from_flags(self) -> Config:
        if self.repo is None:
            raise Failure(Problem("there is nothing to deploy", "pass --repo URL or --config FILE"))
        return config_from_flags(self._identity() | self._overrides())

    def _from_config(self, file: Path) -> Config:
        for flag in self._identity():
            raise Failure(Problem(f"--{flag} cannot be used with --config", f"set `{flag}` in the file"))
        config_from_flags({"repo": ".", **self._overrides()})  # so that a bad flag is not blamed on the file
        return load_config(file, self._overrides())


@dataclass
class ClusterFlags:
    kubeconfig: Annotated[Path | None, option("--kubeconfig", "As for kubectl.", _CLUSTER)] = None
    context: Annotated[str | None, option("--context", "As for kubectl.", _CLUSTER)] = None
    state_namespace: Annotated[
        str,
        option(
            "--state-namespace",
            f"Where the records are (the first --scope, or {DEFAULT_STATE_NAMESPACE}).",
            _CLUSTER,
            show_default=False,
        ),
    ] = ""
    scope: Annotated[
        list[str] | None, option("--scope", "Read and write only in this namespace. Repeatable.", _CLUSTER)
    ] = None

    def __post_init__(self) -> None:
        self.state_namespace = self.state_namespace or (self.scope or [DEFAULT_STATE_NAMESPACE])[0]
        named = [
            *(("--scope", name) for name in self.scope or ()),
            ("--state-namespace", self.state_namespace),
        ]
        for flag, name in named:
            try:
                dns_label(name)
            except ValueError as error:
                raise BadUsage(Problem(f"{flag} {error}")) from None

    def connect(self) -> "Connection":
        from gitsync.cluster.connection import Connection

        return Connection.open(self.kubeconfig, self.context)

    def home(self) -> "Cluster":
        from gitsync.cluster.client import Cluster

        return Cluster(self.connect(), self.scope or ())

    def store(self, home: "Cluster | None" = None) -> "Store":
        from gitsync.store.store import Store

        return Store(home or self.home(), self.state_namespace)


def _limit(flag: str, text: str) -> Any:
    return option(flag, text, _LIMITS, min=1)


@dataclass
class ReadingFlags:
    cache_dir: Annotated[Path | None, option("--cache-dir", "Where Git objects and charts are kept.")] = None
    file_bytes: Annotated[int, _limit("--max-file-bytes", "Of one file.")] = Limits.file_bytes
    app_bytes: Annotated[int, _limit("--max-app-bytes", "Of one rendered app.")] = Limits.app_bytes
    objects: Annotated[int, _limit("--max-objects", "In one app.")] = Limits.objects
    nesting: Annotated[int, _limit("--max-nesting", "Levels in one document.")] = Limits.nesting
    alias_expansion: Annotated[int, _limit("--max-alias-expansion", "Times a document's size.")] = (
        Limits.alias_expansion
    )
    request_bytes: Annotated[int, _limit("--max-request-bytes", "Of a request body.")] = Limits.request_bytes

    def settings(self, cluster: ClusterFlags, gc_grace: str = "10m", lease_duration: str = "15s") -> Settings:
        limits = Limits(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Limits)})
        settings = Settings(
            cluster.state_namespace,
            gc_grace=seconds("--gc-grace", gc_grace),
            limits=limits,
            scope=tuple(dict.fromkeys(cluster.scope or ())),
            lease_duration=seconds("--lease-duration", lease_duration),
        )
        if not 1 <= settings.lease_duration <= _LONGEST_LEASE:
            raise BadUsage(Problem("--lease-duration must be between 1s and 1h"))
        return (
            dataclasses.replace(settings, cache_dir=self.cache_dir.absolute()) if self.cache_dir else settings
        )


GcGrace = Annotated[str, option("--gc-grace", "How long an unused hashed copy is kept.")]
LeaseDuration = Annotated[str, option("--lease-duration", "How long its apps stay held if it dies.")]
Timeout = Annotated[str, option("--timeout", "How long to keep trying or waiting.")]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter as flags, and hands the command the dataclass."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call
