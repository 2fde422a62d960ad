"""Runs the first release and the current version in the same way, as processes."""

import compileall
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemons import WEBHOOK_SECRET, WITH_TOKEN, DaemonClient, listening_url
from tests.support.waiting import eventually

FIRST_RELEASE = "c441f3e"
REPOSITORY = Path(__file__).parents[2]
API_TOKEN = WITH_TOKEN["GITSYNC_API_TOKEN"]
CREDENTIALS = {"GITSYNC_API_TOKEN": API_TOKEN, "GITSYNC_WEBHOOK_SECRET": WEBHOOK_SECRET}


def extract_first_release(folder):
    """Takes it from this repository's history. Skips the test in a checkout that lacks the commit."""
    command = ["git", "archive", FIRST_RELEASE, "gitsync", "web"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)  # once, even where Python is told to write no bytecode


class Version:
    """The gitsync whose source is in the folder `source`."""

    def __init__(self, world, source):
        self.world = world
        self.source = source
        self.is_current = source == REPOSITORY
        # With -P, Python does not prefer the gitsync in the working directory.
        self._program = sys.executable, "-P", "-m", "gitsync"
        self._environment = {"PYTHONPATH": str(source)}

    def cli(self, *arguments, env=None):
        if self.is_current:
            return self.world.cli(*arguments, env=env)
        command = [*self._program, *map(str, arguments)]
        environment = self.world.environment() | self._environment | (env or {})
        return subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )

    def json(self, *arguments, exit_code=0, env=None):
        done = self.cli(*arguments, "-o", "json", env=env)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def daemon(self, *flags, env=CREDENTIALS):
        """Starts a daemon that polls Git only when it is asked to."""
        arguments = "run", "--listen=127.0.0.1:0", "--interval=1h", *flags
        if self.is_current:
            process = self.world.fork(*arguments, env=env)
        else:
            process = self.world.spawn(*arguments, program=self._program, env=self._environment | env)
        return self.world.enter_context(Replica(self.world, process))


class Replica(DaemonClient):
    """A daemon of either version."""

    def __init__(self, world, process):
        super().__init__(world)
        self.process = process
        self.connect(listening_url(process), WITH_TOKEN)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def control(self, app, action, **body):
        reply = self.http.post(f"/api/v1/apps/{app}/{action}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def history(self, app):
        return self.get(f"/api/v1/apps/{app}/history")["history"]

    def all_reach(self, *names, **fields):
        """Waits until the status of each of these apps has these fields."""

        def probe():
            apps = {app["name"]: app for app in self.apps()}
            for name in names:
                assert {key: apps.get(name, {}).get(key) for key in fields} == fields, apps.get(name, name)
            return True

        eventually(probe, pause=0.05)

    def log(self):
        return [json.loads(line) for line in self.process.log.read_text().split("\n")[:-1]]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.process.log.read_text()
