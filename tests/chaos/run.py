"""One run: a calm start, rounds of faults that each end in a calm, and the verdicts."""

import json
import os
import random
import threading
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace

from gitsync.sandbox.programs import ensure_render_tools
from tests.chaos import judge, machine
from tests.chaos.archive import ArchivingPlane, read_histories, snapshot
from tests.chaos.config_file import ConfigFile
from tests.chaos.faults import Mishaps, Network
from tests.chaos.meddler import Meddler
from tests.chaos.model import APPS, PASSWORD_PREFIX, Author
from tests.chaos.pace import PATIENCE, Abandoned, Pace
from tests.chaos.replica import API_TOKEN, GIT_TOKEN, Replica
from tests.chaos.scenario import Installation
from tests.chaos.scenario_runner import ScenarioRunner
from tests.support.git_servers import http_server
from tests.support.proxy import Proxy
from tests.support.world import World

_REPLICAS = 3
_NOTES, _NOTES_IN_THE_SHORT_FORM = 520, 4  # an app of over 500 objects has its record in chunks
_REQUESTS_AT_LEAST, _REQUESTS_A_SECOND = 100_000, 500
_SAMPLES_FOR_A_LEVEL = 10


class Run(ExitStack):
    """With no `seconds` it is the short form, of one round."""

    def __init__(self, folder, seed, seconds, *, has_disk, has_faults, scenarios):
        super().__init__()
        self.pace = Pace(folder / "diary.log")
        self.verdicts = {}  # what is wrong, by promise
        self.levels = []  # the first replica's, before and after
        self._folder = folder
        self._seed = seed
        self._seconds = seconds
        self._has_disk = has_disk
        self._has_faults = has_faults
        self._chosen_scenarios = scenarios
        self._random = random.Random(f"{seed} pauses")

    def perform(self):
        self._set_up()
        survivor, *others = self._replicas
        self._start([survivor])
        if self._settles([survivor]):
            self.levels.append(self._lowest_levels(survivor))
            self._start(others)
            if self._settles(self._replicas) and self._rounds():
                for replica in others:
                    replica.terminate()
                if self._settles([survivor]):
                    self._judge_levels(survivor)
        self._judge_the_past()

    def _set_up(self):
        os.environ["PATH"] = f"{ensure_render_tools()}{os.pathsep}{os.environ['PATH']}"
        self.enter_context(machine.no_strays())
        plane = self.enter_context(ArchivingPlane(self._folder / "plane", audit=False))
        self._world = world = World(plane, self._folder)
        world.cache_dir.mkdir()
        if self._has_disk:
            self.enter_context(machine.small_disk(world.cache_dir))
        self.enter_context(world)
        self._author = Author(world.repo, self._seed, _NOTES if self._seconds else _NOTES_IN_THE_SHORT_FORM)
        self._meddler = Meddler(world, self._seed)
        git = world.enter_context(http_server(self._folder, login=f"*:{GIT_TOKEN}"))
        git.socket.listen(Proxy.request_queue_size)  # its own backlog of 5 stalls a burst of polls
        git_proxy = world.enter_context(Proxy(SimpleNamespace(url=git.origin, ca_file=None)))
        proxies = [world.enter_context(Proxy(plane)) for _ in range(_REPLICAS)]
        config, age_keys = ConfigFile(self._folder / "config.json"), self._folder / "age-keys"
        source = {"repo": f"{git_proxy.url}/repo", "path": "apps/*"}
        config.set_apps("main", [source | {"name": "{dir}", "namespace": world.namespace}])
        self._replicas = [
            Replica(f"replica-{number}", world, self.pace, proxy, config.path, age_keys)
            for number, proxy in enumerate(proxies, 1)
        ]
        installation = Installation(world, self.pace, self._replicas, config, git_proxy.url, age_keys)
        self._scenarios = ScenarioRunner(installation, self._seed, self._chosen_scenarios)
        most_requests = _REQUESTS_AT_LEAST + _REQUESTS_A_SECOND * self._seconds
        self._network = Network(self.pace, self._seed, git_proxy, proxies, most_requests)
        self._mishaps = Mishaps(
            world, self.pace, self._seed, self._network, self._replicas, has_disk=self._has_disk
        )
        self.callback(self.pace.abandon, "the run has ended")
        for replica in self._replicas:
            self._in_background(self._keep_probing, replica)

    def _start(self, replicas):
        for replica in replicas:
            replica.start()
        for replica in replicas:
            replica.await_listening()

    def _in_background(self, work, *arguments):
        def guarded():
            try:
                with suppress(Abandoned):
                    work(*arguments)
            except Exception:
                self.pace.abandon(traceback.format_exc())

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _keep_probing(self, replica):
        while True:
            replica.probe()
            self.pace.sleep(0.5)

    def _rounds(self):
        """No commit or restart follows the faults, since either could hide what they left undone."""
        while True:
            number = self.pace.count("rounds")
            scenarios = [self._in_background(each) for each in self._scenarios.prepare(number)]
            if self._has_faults:
                self._storm(scenarios, leave_silent=number % 4 == 2)
            self._await_end(scenarios)
            calm_since = self.pace.elapsed
            if self._scenarios.unfinished or not self._settles(self._replicas):
                return False
            took = self.pace.elapsed - calm_since
            print(f"round {number} ended at {calm_since:.0f} s, and settled {took:.0f} s later")
            self._scenarios.end_round()
            if self._scenarios.unfinished:
                return False
            if self.pace.elapsed >= self._seconds:
                return True

    def _storm(self, scenarios, *, leave_silent):
        mishaps_are_over, network_is_calm = threading.Event(), threading.Event()
        kinds = [*(f"commit: {k}" for k in Author.KINDS), *(f"foreign {k}" for k in Meddler.KINDS)]

        def has_had_everything():
            is_busy = not mishaps_are_over.is_set() or any(thread.is_alive() for thread in scenarios)
            return not is_busy and all(map(self.pace.counts.get, kinds))

        def trouble_the_network():
            for fault in self._network.each_fault():
                fault()
            while not has_had_everything():
                self._network.each_fault()[0]()
            if leave_silent:
                self._network.silence(lasting=True)
            network_is_calm.set()

        def keep_committing():
            while not network_is_calm.is_set() or self._author.is_broken:
                self._commit_and_meddle()

        threads = [self._in_background(trouble_the_network), self._in_background(keep_committing)]
        for fault in self._mishaps.each_fault():
            fault()
        mishaps_are_over.set()
        self._await_end(scenarios)
        self.pace.until(lambda: not any(thread.is_alive() for thread in threads), "the round to end")
        self.pace.sleep(0)  # raises if that is why they ended

    def _await_end(self, scenarios):
        """Each wait of a scenario has a deadline of its own."""
        for thread in scenarios:
            thread.join()
        self.pace.sleep(0)

    def _commit_and_meddle(self):
        kind = self._author.commit_next()
        self.pace.count(f"commit: {kind}")
        self.pace.note(f"commit {self._author.head[:7]}: {kind}")
        self.pace.sleep(self._random.uniform(0.2, 1.6))
        if self._random.random() < 0.5 and (deed := self._meddler.meddle(self._author.tree)):
            self.pace.count(f"foreign {deed}")
            self.pace.note(f"foreign {deed}")

    def _settles(self, replicas):
        def complaints():
            cluster, foreign = snapshot(self._world), self._meddler.foreign
            owner_prefix = f"{self._world.state_namespace}/"
            found = {
                "the cluster equals Git": judge.differences(
                    self._author.tree, cluster, foreign, owner_prefix
                ),
                "the apps are shared evenly, and shown as synced and healthy": self._unsettled(replicas),
                "old copies are collected": judge.uncollected(cluster, foreign),
            }
            found = {promise: list(wrong) for promise, wrong in found.items()}
            self.verdicts |= found
            return [line for wrong in found.values() for line in wrong]

        is_settled = not self.pace.outlast(complaints)
        self.pace.note("settled" if is_settled else f"not settled after {PATIENCE} s")
        if not is_settled:
            statuses = {
                each.name: [each.get(f"apps/{app['name']}") for app in each.held()] for each in replicas
            }
            (self._folder / "status.json").write_text(json.dumps(statuses, indent=1))
        return is_settled

    def _unsettled(self, replicas):
        heads = dict.fromkeys(APPS, self._author.head) | self._scenarios.heads()
        shares = [[app["name"] for app in replica.held()] for replica in replicas]
        is_even = max(map(len, shares)) - min(map(len, shares)) <= 1
        if not is_even or Counter(name for share in shares for name in share) != Counter(heads.keys()):
            yield f"the shares are {shares}"
        for replica in replicas:
            for app in replica.get("apps")["apps"]:
                # Removals that pile up during an outage add up to a mass delete.
                if app["held"] and app["name"] in APPS:
                    self.pace.note(f"approving for {app['name']}: {app['held']}")
                    replica.control(app["name"], "approve", id=app["held"]["id"])
                shown = [app[key] for key in ("sync", "health", "revision", "errors")]
                if shown != ["Synced", "Healthy", heads.get(app["name"]), []]:
                    yield f"{replica.name} shows {app['name']} as {shown}: {app['message']}"

    def _lowest_levels(self, replica):
        """Polls come and go, so a single look could be too high."""
        samples = []
        for _ in range(_SAMPLES_FOR_A_LEVEL):
            samples.append(machine.levels(replica.process.pid))
            self.pace.sleep(0.1)
        return {name: min(sample[name] for sample in samples) for name in machine.SLACK}

    def _judge_levels(self, survivor):
        def complaints():
            self.levels[1:] = [self._lowest_levels(survivor)]
            return machine.above_level(*self.levels)

        self.verdicts["the replica that lived throughout is back at its level"] = self.pace.outlast(
            complaints
        )

    def _judge_the_past(self):
        world, replicas, trees, meddler = self._world, self._replicas, self._author.trees, self._meddler
        for replica in replicas:
            if replica.process and replica.process.poll() is None:
                replica.terminate()
        texts = {log.name: log.read_text() for replica in replicas for log in replica.logs}
        texts["the records and Events"] = world.state()
        scenarios = self._scenarios.started
        texts |= {f"{each.name}/commands.log": each.command_log.read_text() for each in scenarios}
        histories = read_histories(world, [each.world for each in scenarios])
        for each in (world, *(scenario.world for scenario in scenarios)):
            events = histories[each.namespace]
            self.pace.counts["changes in the history"] += len(events)
            (each.folder / "history.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
        history = histories[world.namespace]
        found = {
            "no workload ever named config that did not exist": judge.missing_config(history),
            "every workload had the config it was committed with": judge.uncommitted_releases(history, trees),
            "no pod template changed for the same image and config": judge.restarts_for_nothing(history),
            "nothing foreign was changed or deleted": judge.harm_to_foreign(history, meddler.foreign),
            "nothing that stayed in Git was deleted": judge.needless_deletions(
                history, trees, meddler.deleted_uids
            ),
            "no log has a secret, a traceback or an internal error": judge.bad_lines(
                texts, [PASSWORD_PREFIX, API_TOKEN, GIT_TOKEN]
            ),
            "/healthz never failed": (line for replica in replicas for line in replica.failed_probes),
            "SIGTERM ended each replica cleanly": (
                line for replica in replicas for line in replica.bad_exits
            ),
        }
        self.verdicts |= {promise: list(wrong) for promise, wrong in found.items()}
        self.verdicts |= self._scenarios.verdicts(histories)
