"""A daemon inside the test's process. This is the only test code that builds one.

Use it only for a setting that has no flag, or to reach into the daemon. Otherwise use `World.daemon`.
"""

import os
from functools import partial
from unittest import mock

from gitsync.cluster.connection import Connection
from gitsync.config import Settings
from gitsync.config.loading import load_config
from gitsync.controller.daemon import Daemon
from gitsync.server.api import serving
from gitsync.server.listener import Listener
from tests.support.daemons import WEBHOOK_SECRET, DaemonClient


class InProcessDaemon(DaemonClient):
    def __init__(self, world, *, config=None, settings=None, env=None, **keys):
        """Runs the apps of the file `config`, or one app with these keys. `settings` go to `Settings`."""
        super().__init__(world)
        world.enter_context(self)
        environment = {"GITSYNC_WEBHOOK_SECRET": WEBHOOK_SECRET} | (env or {})
        self.enter_context(mock.patch.dict(os.environ, environment))
        self._daemon = Daemon(
            load_config(config or world.config(world.app(**{"interval": "1h"} | keys))),
            Settings(world.state_namespace, world.cache_dir, **settings or {}),
            partial(Connection.open, world.kubeconfig),
        )
        self.connect(self.enter_context(serving(self._daemon, Listener("127.0.0.1", 0))), environment)

    def stop_scheduler(self):
        self._daemon.queue.stop()
