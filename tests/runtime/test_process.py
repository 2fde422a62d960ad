import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gitsync.runtime.process import (
    ExitError,
    OutputTooLarge,
    ProcessLimits,
    ProcessRunner,
    ProcessTimeout,
    RunnerClosed,
)
from tests.sources.helpers import wait_until

ENV = {"PATH": os.environ["PATH"]}


def sh(script, *, runner=None, stdin=b"", on_terminal=False, timeout=60, **limits):
    limits = ProcessLimits(timeout, **limits)
    command = ["sh", "-c", script]
    return (runner or ProcessRunner()).run(command, limits, env=ENV, stdin=stdin, on_terminal=on_terminal)


def start(script):
    return subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)


class Child:
    """A background command for a script. It prints "." to its own pipe, which shows whether it lives."""

    def __init__(self, folder):
        os.mkfifo(path := folder / "pipe")
        self.pipe = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        loop = "while printf . >&3; do echo noise >&2; sleep 0.02; done"
        self.script = f"exec 3>{path}; trap '' PIPE TERM; printf . >&3; ({loop}) &"

    def has_ended(self):
        return self.pipe.read() == b""


@pytest.fixture
def child(tmp_path):
    child = Child(tmp_path)
    with child.pipe:  # closing it ends the loop
        yield child


def test_input_and_output_larger_than_a_pipe_do_not_block_each_other():
    data = b"line\n" * 500_000
    assert sh("cat; echo warning >&2", stdin=data) == (data, "warning\n")


def test_process_need_not_read_its_input():
    assert sh("echo done", stdin=b"x" * 1_000_000).stdout == b"done\n"


def test_environment_is_only_what_is_given(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    assert b"hunter2" not in sh("env").stdout


@pytest.mark.parametrize(
    ("ending", "text"),
    [("exit 3", "exited with 3"), ("kill -9 $$", "was ended by signal 9")],
)
def test_error_keeps_the_output_out_of_its_text(ending, text):
    with pytest.raises(ExitError) as raised:
        sh(f"echo hunter2; echo hunter3 >&2; {ending}")
    error = raised.value
    assert (str(error), error.stdout, error.stderr) == (text, b"hunter2\n", "hunter3\n")
    assert "hunter" not in repr(error)


def test_deadline_kills_the_process_with_its_children(child):
    with pytest.raises(ProcessTimeout, match=r"within 0\.5s"):
        sh(f"{child.script} wait", timeout=0.5, kill_children="if stopped")
    wait_until(child.has_ended)


def test_deadline_holds_for_a_process_that_has_closed_its_pipes():
    with pytest.raises(ProcessTimeout):
        sh("exec sleep 600 >&- 2>&-", timeout=0.2)


@pytest.mark.parametrize("script", ["yes", "yes >&2"])
def test_endless_output_is_cut_off(script):
    with pytest.raises(OutputTooLarge):
        sh(script, output_bytes=1000)


def test_only_the_last_whole_lines_of_stderr_are_kept():
    stderr = sh("yes warning | head -n 99999 >&2; echo cause >&2", output_bytes=1, stderr_bytes=20).stderr
    assert stderr == "warning\ncause\n"


@pytest.mark.parametrize(
    ("kill_children", "code", "is_killed"),
    [("always", 0, True), ("on failure", 0, False), ("on failure", 1, True), ("if stopped", 1, False)],
)
def test_child_that_holds_the_pipes_is_not_waited_for(child, kill_children, code, is_killed):
    try:
        stdout = sh(f"{child.script} echo done; exit {code}", kill_children=kill_children).stdout
    except ExitError as error:
        stdout = error.stdout
    assert stdout == b"done\n"
    if is_killed:
        wait_until(child.has_ended)
    else:
        for _ in range(3):
            wait_until(child.pipe.read)


def test_close_from_another_thread_ends_running_and_later_processes(child):
    runner = ProcessRunner()
    with ThreadPoolExecutor() as pool, closing(runner):
        running = pool.submit(sh, f"{child.script} wait", runner=runner)
        wait_until(child.pipe.read)
    assert isinstance(running.exception(), RunnerClosed)
    wait_until(child.has_ended)
    with pytest.raises(RunnerClosed):
        sh("true", runner=runner)


def test_process_on_a_terminal_shares_our_stderr_and_still_has_a_deadline(capfd):
    with pytest.raises(ProcessTimeout):
        sh("echo log in >&2; exec sleep 600", on_terminal=True, timeout=1)
    assert capfd.readouterr().err == "log in\n"


def test_closing_a_stream_kills_the_process():
    process = start("yes")
    with closing(ProcessRunner().stream(process, ProcessLimits(60))) as chunks:
        next(chunks)
    assert process.returncode == -9


def test_time_that_the_reader_takes_does_not_count_towards_the_deadline():
    chunks = ProcessRunner().stream(start("head -c 1000000 /dev/zero"), ProcessLimits(1))
    first = next(chunks)
    time.sleep(1.1)
    assert len(first + b"".join(chunks)) == 1_000_000
