"""The faults. Each lasts until it has struck, so that none is missed on a slow machine."""

import random
import signal
import threading
import time
from contextlib import contextmanager
from functools import partial

from tests.chaos import machine
from tests.chaos.pace import PATIENCE
from tests.chaos.replica import LEASE_SECONDS
from tests.support.proxy import DROP, DROP_REPLY, HALF_REPLY, RESET, SILENCE, Refusal

_LONGEST_STALL = 2.0
_LONGEST_WAIT_FOR_A_WRITE = 5.0
_HARMS = {
    "reset": lambda dice, request: dice.choice([RESET, DROP, DROP_REPLY, HALF_REPLY]),
    "stall": lambda dice, request: time.sleep(dice.uniform(0.2, _LONGEST_STALL)),
    "429": lambda dice, request: Refusal(429, dice.choice([None, 1])),
    "5xx": lambda dice, request: Refusal(dice.choice([500, 502, 503, 504])),
}


class Network:
    """Decides what becomes of each request at each proxy."""

    def __init__(self, pace, seed, git_proxy, api_proxies, most_requests):
        self.traps = {}  # by proxy: sees each request first, and may return a fault
        self._pace = pace
        self._random = random.Random(f"{seed} network")
        self._dice = random.Random(f"{seed} requests")
        self._api_proxies = api_proxies
        self._most_requests = most_requests
        self._spells = {}  # by server: the fault's name, which requests it hits, and how
        git_proxy.interfere = partial(self._interfere, "Git", git_proxy)
        for proxy in api_proxies:
            proxy.interfere = partial(self._interfere, "API", proxy)

    def each_fault(self):
        faults = [partial(self._spell, server, harm) for server in ("API", "Git") for harm in _HARMS]
        faults.append(self.silence)
        return self._random.sample(faults, len(faults))

    def _spell(self, server, harm):
        share, seconds = self._random.choice([0.2, 0.5, 1.0]), self._random.uniform(1, 2.5)
        if (server, harm) == ("API", "reset"):
            self._cut_connections()
        with self._casting(server, harm, lambda request: self._dice.random() < share, _HARMS[harm]):
            self._pace.sleep(seconds)
        self._pace.sleep(self._random.uniform(0, 1))  # lets work get far enough to be cut short

    def silence(self, *, lasting=False):
        """A lasting one is left for the replicas to notice, which takes a minute."""
        with self._casting("API", "silent watch", lambda request: request.is_watch, lambda *_: SILENCE):
            self._cut_connections()
            self._pace.sleep(2)
        if not lasting:
            self._cut_connections()

    @contextmanager
    def _casting(self, server, harm, hits, act):
        name = f"{server} {harm}"
        before = self._pace.counts[name]
        self._pace.note(f"{name} starts")
        self._spells = {server: (name, hits, act)}
        try:
            yield
            self._pace.until(lambda: self._pace.counts[name] > before, f"a request to meet the {name}")
        finally:
            self._spells = {}
            self._pace.note(f"{name} ends")

    def _cut_connections(self):
        for proxy in self._api_proxies:
            proxy.cut_connections()

    def _interfere(self, server, proxy, request):
        proxy.requests.clear()
        if self._pace.count("requests") > self._most_requests:
            self._pace.abandon(f"the replicas made over {self._most_requests} requests")
            return DROP
        if (trap := self.traps.get(proxy)) and (fault := trap(request)):
            return fault
        name, hits, act = self._spells.get(server, (None, None, None))
        if name and hits(request):
            self._pace.count(name)
            return act(self._dice, request)
        return None


class Mishaps:
    """What happens to whole processes and to the disk. The first replica is never killed or frozen."""

    def __init__(self, world, pace, seed, network, replicas, *, has_disk):
        self._world = world
        self._pace = pace
        self._random = random.Random(f"{seed} mishaps")
        self._network = network
        self._replicas = replicas
        self._faults = {
            "API server restart": self._restart_api_server,
            "replica killed": self._kill,
            "replica terminated": self._terminate,
            "replica frozen": self._freeze,
            "replica cut off": self._cut_off,
            **({"disk full": self._fill_disk} if has_disk else {}),
        }

    def each_fault(self):
        return [
            partial(self._run, name) for name in self._random.sample(list(self._faults), len(self._faults))
        ]

    def _run(self, name):
        self._pace.note(f"{name} starts")
        self._faults[name]()
        self._pace.count(name)
        self._pace.note(f"{name} ends")

    def _restart_api_server(self):
        self._at_a_write(lambda victim: self._world.plane.stop_api_server())
        self._world.plane.start_api_server()

    def _kill(self):
        self._replace(self._at_a_write(lambda victim: victim.send(signal.SIGKILL)))

    def _terminate(self):
        victim = self._at_a_write(lambda victim: victim.send(signal.SIGTERM))
        victim.await_clean_end()
        self._replace(victim)

    def _replace(self, victim):
        victim.process.wait(PATIENCE)
        victim.start()
        victim.await_listening()

    def _freeze(self):
        victim = self._at_a_write(lambda victim: victim.send(signal.SIGSTOP))
        self._outlast_a_lease()
        victim.wake()

    def _cut_off(self):
        victim = self._random.choice(self._replicas)
        self._pace.note(f"it hits {victim.name}")
        self._network.traps[victim.proxy] = lambda request: RESET
        victim.proxy.cut_connections()
        self._outlast_a_lease()
        self._network.traps.clear()

    def _fill_disk(self):
        def complaints():
            texts = (replica.logs[-1].read_text() for replica in self._replicas)
            return sum(text.count("cannot use the Git cache") for text in texts)

        ballast, before = self._world.cache_dir / "ballast", complaints()

        def is_noticed():
            machine.fill(ballast)  # again, since the replicas free some
            return complaints() > before

        self._pace.until(is_noticed, "a replica to say that the disk is full")
        self._pace.sleep(self._random.uniform(0.5, 2))
        ballast.unlink()

    def _outlast_a_lease(self):
        self._pace.sleep(LEASE_SECONDS + self._random.uniform(0.5, 2.5))

    def _at_a_write(self, strike):
        """Strikes a replica with a write under way, or any if none writes soon. Returns the victim."""
        candidates, struck = self._replicas[1:], []
        to_pass, once = iter(range(self._random.randint(0, 3))), threading.Lock()
        fallback, deadline = self._random.choice(candidates), time.monotonic() + _LONGEST_WAIT_FOR_A_WRITE

        def strike_once(victim, moment):
            if once.acquire(blocking=False):
                self._pace.note(f"it hits {victim.name} {moment}")
                strike(victim)
                struck.append(victim)

        def trap(victim, request):
            is_part_of_a_sync = self._world.namespace in request.path or "inventory" in request.path
            if request.is_write and is_part_of_a_sync and next(to_pass, None) is None:
                strike_once(victim, f"during {request.method} {request.path}")

        self._network.traps |= {each.proxy: partial(trap, each) for each in candidates}
        self._pace.until(lambda: struck or time.monotonic() > deadline, "a write")
        self._network.traps.clear()
        strike_once(fallback, "between writes")
        self._pace.until(lambda: struck, "the fault to strike")
        return struck[0]
