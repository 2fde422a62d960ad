"""Runs `gitsync diff` and reads its output."""

import os
from functools import cache

from tests.support.forked import run_forked
from tests.support.replies import only_app
from tests.support.world import inherited_environment, write_config


def diff_of(world, *objects, **keys):
    """Commits the objects, if any. Every diff also proves from the audit log that it wrote nothing."""
    if objects:
        world.commit(*objects)
    config = world.config(world.app(**keys))

    def run(output):
        mark = world.mark()
        done = world.cli("diff", "--config", config, "-o", output)
        requests = world.plane.audit.since(mark)
        assert requests, done.stderr
        assert [request for request in requests if request.is_write] == []
        return done

    return _diff_from(run)


def diff_between(repo, base, sha, **keys):
    folder = repo.path.parent
    config = write_config(folder, {"repo": repo.url, "name": "shop", "ref": sha} | keys)
    flags = "--config", config, "--base", base, "--cache-dir", folder / "cache"
    environment = inherited_environment() | {"KUBECONFIG": os.devnull}
    return _diff_from(lambda output: run_forked(["diff", *flags, "-o", output], environment))


def _diff_from(run):
    run = cache(run)
    diff = only_app(run("json"))
    diff.run = run
    diff.exit_code = run("json").returncode
    return diff


def everything_shown(diff):
    """Returns the output in every format. It runs the command again, so call it before anything changes."""
    runs = [diff.run(output) for output in ("json", "markdown", "text")]
    assert {done.returncode for done in runs} == {diff.exit_code}
    return "\n".join(done.stdout + done.stderr for done in runs)


def actions(diff):
    return {f"{item.kind}/{item.name}": item.action for item in diff.objects}


def entry(diff, name):
    return next(item for item in diff.objects if f"{item.kind}/{item.name}" == name)


def fields(diff, name):
    return {field.path: (field.before, field.after) for field in entry(diff, name).fields}


def bare(names):
    return [f"{name.split('/')[0]}/{name.split('/')[-1]}" for name in names]
