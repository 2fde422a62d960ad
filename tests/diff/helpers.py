from contextlib import closing

from gitsync.cli.diff_lines import object_lines, summary_lines
from gitsync.cli.diff_markdown import as_markdown
from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.config import AppSpec, Settings
from gitsync.diff import diff_cluster, diff_commits
from gitsync.model.diff import Diff
from gitsync.model.redact import REDACTOR
from gitsync.sources.repository import Repository
from gitsync.sync.siblings import AppDirectory


def diff_of(world, *objects, **keys):
    """Commits the objects, if any. Every diff also proves from the audit log that it wrote nothing."""
    if objects:
        world.commit(*objects)
    REDACTOR._groups.clear()  # a new process knows nothing of what a sync has seen
    app, mark = world.app(**keys), world.mark()
    with (
        closing(Connection.open(world.kubeconfig)) as connection,
        closing(Repository(app.repo, world.settings.cache_dir)) as repository,
    ):
        family = AppDirectory([app], world.settings)
        diff = diff_cluster(app, family, Cluster(connection), repository, repository.resolve(None))
    requests = world.plane.audit.since(mark)
    assert requests
    assert [request for request in requests if request.is_write] == []
    return diff


def actions(diff: Diff):
    return {f"{item.kind}/{item.name}": item.action for item in diff.objects}


def entry(diff, name):
    return next(item for item in diff.objects if f"{item.kind}/{item.name}" == name)


def fields(diff, name):
    return {field.path: (field.before, field.after) for field in entry(diff, name).fields}


def bare(names):
    return [f"{name.split('/')[0]}/{name.split('/')[-1]}" for name in names]


def everything_shown(diff):
    lines = [*(line for item in diff.objects for line in object_lines(item)), *summary_lines(diff)]
    return "\n".join([diff.model_dump_json(), as_markdown([diff]), *(line.text for line in lines)])


def diff_between(repo, base, sha, **keys):
    app, settings = (
        AppSpec.model_validate({"repo": repo.url, "name": "shop"} | keys),
        Settings(cache_dir=repo.path.parent / "cache"),
    )
    with closing(Repository(repo.url, settings.cache_dir)) as repository:
        return diff_commits(app, settings, repository, base, sha)
