"""The Git client. GitPython builds, checks and starts each command, and a ProcessRunner supervises it."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gitsync.model.limits import MIB
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.process import (
    ExitError,
    OutputTooLarge,
    ProcessLimits,
    ProcessRunner,
    ProcessTimeout,
    RunnerClosed,
)
from gitsync.sources import environment
from gitsync.sources.environment import Access

_STDERR_BYTES = 16 * 1024
_INSTALL_GIT = "install git 2.31 or later, and put it on PATH"


class GitError(Exception):
    """git ran and failed. The caller knows what that means, and turns it into a Failure."""

    def __init__(self, stderr: str, code: int = 1) -> None:
        self.stderr = stderr
        self.was_killed = code < 0
        lines = (line.strip().removeprefix("fatal: ").removeprefix("error: ") for line in stderr.splitlines())
        # After the cause, git prints this line and some general advice.
        cause = "; ".join(filter(None, lines)).partition("; Could not read from remote repository")[0]
        super().__init__(
            REDACTOR.text(cause)[:600] or ("git was killed" if self.was_killed else "git gave no reason")
        )


class GitTimeout(Failure):
    """A process passed its deadline, and was killed."""


class Checkout(NamedTuple):
    folder: Path  # at or below the top of a working tree


@dataclass(frozen=True)
class GitClient:
    """Runs git for one repository, which `subject` names in messages. Thread-safe.

    A copy made with `dataclasses.replace` shares `processes`, so closing that closes both.
    """

    subject: str
    timeout: float
    processes: ProcessRunner = field(default_factory=ProcessRunner)
    access: Access = field(default_factory=Access)
    output_bytes: float = 256 * MIB

    def run(self, command: str, *args: str, **options: Any) -> bytes:
        """The whole output of `stream`, which may be `output_bytes` long at most."""
        return b"".join(self.stream(command, *args, most_bytes=self.output_bytes, **options))

    def stream(
        self,
        command: str,
        *args: str,
        at: Path | Checkout | None = None,
        url: str | None = None,
        config: Sequence[str] = (),
        stdin: bytes = b"",
        most_bytes: float = float("inf"),
        **options: Any,
    ) -> Generator[bytes, None, None]:
        """Yields the output of `git COMMAND OPTIONS [-- URL] ARGS`. Raises GitError or Failure.

        `at` is a bare repository, a checkout, or None for no repository. `config` holds KEY=VALUE settings.
        Options are written as in GitPython: `depth=1` is `--depth=1`, and `z=True` is `-z`.
        """
        self.check_open()
        # A successful git may leave an SSH control master or a credential cache running.
        limits = ProcessLimits(self.timeout, most_bytes, _STDERR_BYTES, kill_children="on failure")
        # Without --git-dir, git would look for a repository around our working folder, and obey its config.
        place = {"C": at.folder} if isinstance(at, Checkout) else {"git_dir": at or os.devnull}
        with self.explaining_errors("git"):
            # GitPython ends the process once this handle is garbage, so it is kept until the end.
            handle = self._start({**place, "c": config}, command, options, url, args)
            try:
                yield from self.processes.stream(handle.proc, limits, stdin)
            except ExitError as error:
                raise GitError(error.stderr, error.code) from None
            except OutputTooLarge:
                message = f"git {command} listed over {most_bytes:,} bytes for {self.subject}"
                raise Failure(Problem(message, "keep the manifests in a smaller repository")) from None

    def check_open(self) -> None:
        if self.processes.is_closed:
            raise self._closed()

    @contextmanager
    def explaining_errors(self, program: str) -> Iterator[None]:
        """Raises Failure for a process that could not start, passed its deadline or was stopped."""
        try:
            yield
        except RunnerClosed:
            raise self._closed() from None
        except ProcessTimeout:
            message = f"{program} did not finish reading {self.subject} within {self.timeout:g}s"
            fix = "check that the server is up, and that no firewall or proxy holds the connection"
            raise GitTimeout(Problem(f"{message}, and was stopped", fix, transient=True)) from None
        except OSError as error:
            fix = "check the limits on processes, open files and memory"
            raise Failure(Problem(f"could not start {program}: {error}", fix, transient=True)) from None

    def _closed(self) -> Failure:
        return Failure(Problem(f"stopped reading {self.subject}: it was closed", transient=True))

    def _start(
        self,
        before: dict[str, Any],
        command: str,
        options: dict[str, Any],
        url: str | None,
        args: Sequence[str],
    ) -> Any:
        executable = shutil.which("git")
        if executable is None:
            raise Failure(Problem("git is not installed, or is not on PATH", _INSTALL_GIT))
        gitpython = _import_gitpython()
        git = gitpython.Git(_working_folder())
        words = [executable, *git.transform_kwargs(**before), command, *git.transform_kwargs(**options)]
        if unwanted := environment.unwanted_variables(self.access):
            # GitPython can add variables but not remove them.
            words = ["/usr/bin/env", *git.transform_kwargs(u=unwanted), *words]
        try:
            if url is not None:
                git.check_unsafe_protocols(url)
                git.check_unsafe_options(list(options), gitpython.Remote.unsafe_git_fetch_options)
                words += ["--", url]
            env = environment.overrides(self.access)
            return git.execute(
                [*words, *args], istream=subprocess.PIPE, as_process=True, start_new_session=True, env=env
            )
        except (gitpython.UnsafeProtocolError, gitpython.UnsafeOptionError):
            message = f"refused to run git {command} for {self.subject}: it could run any command"
            raise Failure(Problem(message, "use an https://, SSH or local address")) from None
        except gitpython.GitCommandNotFound as error:
            raise OSError(error.__cause__) from None


def _import_gitpython() -> ModuleType:
    # Imported on first use, because the import runs git and fails where there is none.
    try:
        import git
    except ImportError as error:
        raise Failure(Problem(f"git does not run: {str(error).splitlines()[0]}", _INSTALL_GIT)) from None
    return git


def _working_folder() -> str | None:
    """None makes GitPython use our own working folder. git cannot run there if it was deleted."""
    try:
        os.getcwd()  # noqa: PTH109 - faster than Path.cwd
    except FileNotFoundError:
        return "/"
    return None
