"""From the write of a control until the daemon's status shows its effect."""

import time

from benchmarks import report, workload
from benchmarks.daemon import Gitsync
from benchmarks.stage import commit_packed, fresh_world
from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.store.controls import change_controls
from gitsync.store.store import State
from tests.support.waiting import eventually

_SIZE = 1000
_RUNS = 5


def run(options):
    size = min(options.sizes or [_SIZE])
    print(f"{workload.title(size)}: gitsync's controls", flush=True)
    times = {"Suspended": [], "Synced": []}
    with fresh_world() as world:
        sha = commit_packed(world, workload.files(size))
        daemon = Gitsync(world)
        daemon.start()
        daemon.wait_until_synced(sha)
        state = State(Cluster(Connection.open(world.kubeconfig)), world.state_namespace)
        for wanted in [*times] * (options.runs or _RUNS):
            daemon.settle()
            change_controls(
                state, world.name, lambda now, wanted=wanted: {"suspended": wanted == "Suspended"}
            )
            started = time.perf_counter()
            eventually(lambda wanted=wanted: daemon.summaries()[0]["sync"] == wanted)
            times[wanted].append(time.perf_counter() - started)
    rows = [
        ("suspend to Suspended", report.figure(times["Suspended"], report.seconds)),
        ("resume to Synced", report.figure(times["Synced"], report.seconds)),
    ]
    report.table(f"Controls, {workload.title(size)}", ("Measure", "gitsync"), rows)
