"""From the write of a control until the daemon's status shows its effect."""

import time

from benchmarks import report, workload
from benchmarks.daemon import Gitsync
from benchmarks.stage import commit_packed, fresh_world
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
        name = f"gitsync.{world.name}.controls"
        stored = {}
        for command, wanted in (("suspend", "Suspended"), ("resume", "Synced")):
            world.cli(command, world.name).check_returncode()
            stored[wanted] = world.get("ConfigMap", name, world.state_namespace)["data"]
            eventually(lambda wanted=wanted: daemon.summaries()[0]["sync"] == wanted)
        for wanted in [*times] * (options.runs or _RUNS):
            daemon.settle()
            # Repeats the command's write, since the command itself ends some time after it.
            world.patch("ConfigMap", name, {"data": stored[wanted]}, namespace=world.state_namespace)
            started = time.perf_counter()
            eventually(lambda wanted=wanted: daemon.summaries()[0]["sync"] == wanted)
            times[wanted].append(time.perf_counter() - started)
    rows = [
        ("suspend to Suspended", report.figure(times["Suspended"], report.seconds)),
        ("resume to Synced", report.figure(times["Synced"], report.seconds)),
    ]
    report.table(f"Controls, {workload.title(size)}", ("Measure", "gitsync"), rows)
