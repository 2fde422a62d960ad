"""`make chaos`: three replicas under faults, and then the verdicts. See docs/reference/chaos.md."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from tests.chaos import machine
from tests.chaos.pace import Abandoned
from tests.chaos.run import Run
from tests.chaos.scenarios import SCENARIOS

_MOST_LINES_SHOWN = 8


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, help="decides commits, faults and scenarios (default: a new one)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=int, default=300, help="start no round after this (default: 300)")
    length.add_argument("--short", action="store_true", help="one round, with no large app")
    parser.add_argument(
        "--scenario",
        action="append",
        default=[],
        choices=[*SCENARIOS, "all"],
        metavar="NAME",
        help=f"run this in each round, in place of a seeded few; repeatable: {', '.join(SCENARIOS)}, or all",
    )
    parser.add_argument("--no-faults", action="store_true", help="run only the scenarios")
    parser.add_argument("--keep", action="store_true", help="keep the logs even if all is well")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds takes a number above 0")
    if sys.platform != "linux":
        parser.error("this needs Linux")

    why_no_disk = machine.enter_mount_namespace(tempfile.gettempdir())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    seed = random.randrange(1_000_000) if options.seed is None else options.seed
    print(f"seed {seed}")
    if why_no_disk:
        print(f"the full disk is left out, since no private tmpfs can be mounted: {why_no_disk}")
    folder = Path(tempfile.mkdtemp(prefix="gitsync-chaos-"))
    run = Run(
        folder,
        seed,
        0 if options.short else options.seconds,
        has_disk=not why_no_disk,
        has_faults=not options.no_faults,
        scenarios=[name for name in SCENARIOS if {name, "all"} & set(options.scenario)],
    )
    try:
        with run:
            run.perform()
    except (Abandoned, KeyboardInterrupt) as error:
        run.verdicts["the run came to its end"] = [str(error) or "it was interrupted"]
    except Exception:
        run.verdicts["the run came to its end"] = [traceback.format_exc()]

    report(run)
    has_failed = any(run.verdicts.values())
    if has_failed or options.keep:
        form = "--short" if options.short else f"--seconds {options.seconds}"
        form += "".join(f" --scenario {name}" for name in options.scenario)
        form += " --no-faults" if options.no_faults else ""
        print(f'the logs are in {folder}\nreplay with: make chaos ARGS="{form} --seed {seed}"')
    else:
        shutil.rmtree(folder)
    return int(has_failed)


def report(run):
    print(f"\nin {run.pace.elapsed:.0f} s:")
    for name, count in sorted(run.pace.counts.items()):
        print(f"{count:8} {name}")
    if len(run.levels) == 2:
        before, after = run.levels
        print("levels: " + ", ".join(f"{name} {before[name]} -> {after[name]}" for name in before))
    print()
    for promise, wrong in run.verdicts.items():
        print(f"{'FAILED' if wrong else 'ok':6} {promise}")
        for line in wrong[:_MOST_LINES_SHOWN]:
            print(f"         {line}")
        if len(wrong) > _MOST_LINES_SHOWN:
            print(f"         and {len(wrong) - _MOST_LINES_SHOWN} more")


if __name__ == "__main__":
    sys.exit(main())
