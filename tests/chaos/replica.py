"""A place for one replica: its cache, its way to the API server, and the processes that follow each other."""

import json
import os
import signal
import sys

import httpx

from gitsync.sandbox.process import DIE_WITH_PARENT
from tests.support.world import GITSYNC

API_TOKEN = "token-for-the-api-of-this-run"
GIT_TOKEN = "token-for-the-git-of-this-run"
LEASE_SECONDS = 5
_FLAGS = "--listen=127.0.0.1:0", "--gc-grace=5s", f"--lease-duration={LEASE_SECONDS}s"


class Replica:
    def __init__(self, name, world, pace, proxy, config_file, age_keys):
        self.name = name
        self.proxy = proxy
        self.cache_dir = world.cache_dir / name
        self.process = None
        self.logs = []
        self.failed_probes = []
        self.bad_exits = []
        self._world = world
        self._pace = pace
        self._config_file = config_file
        self._age_keys = age_keys
        self._url = None  # None while it is not expected to answer
        # A connection for each request, since the server may close an idle one just as it is used.
        headers = {"Authorization": f"Bearer {API_TOKEN}", "Connection": "close"}
        self._http = world.enter_context(httpx.Client(headers=headers, trust_env=False, timeout=60))

    def start(self):
        """Only on the main thread, since the process dies with the thread that started it."""
        world = self._world
        env = {
            "KUBECONFIG": str(world.plane.kubeconfig_for("gitsync", server=self.proxy.url)),
            "GITSYNC_CACHE_DIR": str(self.cache_dir),
            "GITSYNC_API_TOKEN": API_TOKEN,
            "GITSYNC_GIT_TOKEN": GIT_TOKEN,
            "SOPS_AGE_KEY_FILE": str(self._age_keys),
            "no_proxy": "127.0.0.1",
        }
        program = (sys.executable, "-c", DIE_WITH_PARENT, str(os.getpid()), *GITSYNC)
        self.process = world.spawn("run", "--config", self._config_file, *_FLAGS, env=env, program=program)
        self.logs.append(self.process.log.rename(world.folder / f"{self.name}.{len(self.logs) + 1}.log"))
        self._pace.note(f"started {self.logs[-1].stem}")

    def await_listening(self):
        def has_said_where():
            assert (status := self.process.poll()) is None, f"{self.logs[-1]} ended with status {status}"
            lines = self.logs[-1].read_text().split("\n")[:-1]
            if line := next((line for line in lines if "listening on" in line), None):
                self._url = json.loads(line)["message"].split()[-1].rstrip("/")
            return line

        self._pace.until(has_said_where, f"{self.name} to listen")

    def send(self, number):
        self._url = None
        self.process.send_signal(number)

    def terminate(self):
        self.send(signal.SIGTERM)
        self.await_clean_end()

    def await_clean_end(self):
        self._pace.until(lambda: self.process.poll() is not None, f"{self.logs[-1].stem} to obey SIGTERM")
        if code := self.process.returncode:
            self.bad_exits.append(f"{self.logs[-1].stem} ended with status {code}")

    def wake(self):
        self.process.send_signal(signal.SIGCONT)
        self.await_listening()

    def probe(self):
        """As a kubelet would. One that was killed or frozen meanwhile has an excuse."""
        if (url := self._url) is None:
            return
        try:
            reply = self._http.get(f"{url}/healthz")
            failure = reply.text if reply.status_code != 200 else None
        except httpx.HTTPError as error:
            failure = repr(error)
        self._pace.count("probes")
        if failure and url is self._url:
            self.failed_probes.append(f"{self.logs[-1].stem}: {failure}")
            self._pace.note(f"/healthz of {self.failed_probes[-1]}")
        if self.process.poll() is not None and url is self._url:
            self._pace.abandon(f"{self.logs[-1].stem} ended by itself")

    def get(self, path):
        return self._http.get(f"{self._url}/api/v1/{path}").raise_for_status().json()

    def held(self):
        """Only an app that it runs itself has been polled by it."""
        return [app for app in self.get("apps")["apps"] if app["polledAt"]]

    def address(self):
        url = httpx.URL(self._url)
        return url.host, url.port

    def control(self, app, action, **body):
        """Returns why it was not confirmed, or None."""
        try:
            reply = self._http.post(f"{self._url}/api/v1/apps/{app}/{action}", json=body)
        except httpx.HTTPError as error:
            return repr(error)
        return None if reply.is_success else reply.text
