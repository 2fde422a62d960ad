"""Runs a gitsync command in a process of its own, forked from a server that has done the slow imports."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preload"])


def start_fork_server():
    """Starts the server now, before a test changes the working folder or the temporary one."""
    with contextlib.chdir(Path(__file__).parents[2]):
        multiprocessing.forkserver.ensure_running()


class Forked:
    """A running command, with the methods of `subprocess.Popen` that tests need."""

    def __init__(self, arguments, environment, stdout, stderr):
        """`stdout` and `stderr` are paths, and may be the same one."""
        self.args = [*map(str, arguments)]
        for file in (stdout, stderr):
            file.touch()
        self._process = _CONTEXT.Process(target=_run, args=(self.args, environment, [stdout, stderr]))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def run_forked(arguments, environment, timeout=120):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("stdout", "stderr")]
        process = Forked(arguments, environment, *files)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
            process.wait()
        done = subprocess.CompletedProcess(process.args, code, *(file.read_text("utf-8") for file in files))
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _run(arguments, environment, files):
    for descriptor, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that it is read from this environment
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.argv = ["gitsync", *arguments]
    runpy.run_module("gitsync", run_name="__main__")


def _end_with_the_tests():
    """Ends this process if the test run is killed and so cannot clean up."""
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)
