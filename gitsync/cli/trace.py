"""`gitsync trace`."""

from typing import Annotated

import typer

from gitsync.cli.app_status import show_commit
from gitsync.cli.arguments import Output
from gitsync.cli.layout import Span, field, line
from gitsync.cli.options import BadUsage, ClusterFlags
from gitsync.cli.output import say, say_json
from gitsync.cli.provenance import Trace, trace_object
from gitsync.cli.spelling import resources_named, split_name
from gitsync.cli.words import place
from gitsync.cluster.auth.kubeconfig import default_namespace
from gitsync.model.problems import Failure, Problem

# GITSYNC_NAMESPACE is where an app's objects go, so this flag has no variable.
_NAMESPACE = typer.Option("--namespace", "-n", help="The object's; by default, that of the context.")


def trace(
    name: Annotated[str, typer.Argument(metavar="KIND/NAME", help="As for kubectl.", show_default=False)],
    cluster: ClusterFlags,
    namespace: Annotated[str | None, _NAMESPACE] = None,
    output: Output = "text",
) -> None:
    """Show the app, repository, file and commit that an object came from. Exits with 1 if it is not ours.

    Examples:
      gitsync trace deploy/web -n shop
      gitsync trace pod/web-5d9c7b6f4-x2k8q -o json
    """
    spelling, named_namespace, name = split_name(name)
    if named_namespace and namespace not in (None, named_namespace):
        raise BadUsage(Problem(f"the object is named in {named_namespace}, and -n says {namespace}"))
    store = cluster.store()
    resource, *others = resources_named(store.cluster.catalog(), spelling)
    if resource.namespaced:
        namespace = named_namespace or namespace or default_namespace(store.cluster.connection.context)
    ref = resource.kind.ref(namespace or "" if resource.namespaced else "", name)
    if (body := store.cluster.get(ref, resource.version, metadata_only=True)) is None:
        fixes = ["give its namespace with -n" if resource.namespaced else "check its name"]
        fixes += [f"write {r.plural}.{r.kind.group}" for r in others if r.kind != resource.kind]
        raise Failure(Problem(f"there is no {ref}", ", or ".join(dict.fromkeys(fixes))))
    found = trace_object(store.cluster, ref, body["metadata"])
    if output == "json":
        say_json(found.model_dump(mode="json"))
    else:
        _show(found, store.namespace)
    if not found.managed:
        raise typer.Exit(1)


def _show(found: Trace, state_namespace: str) -> None:
    verdicts = {
        True: f"{found.object} comes from the app {found.app}",
        False: f"{found.object} is not managed by gitsync",
        None: f"Cannot tell whether gitsync manages {found.object}",
    }
    line(Span(verdicts[found.managed], "bold"))
    for note in found.notes:
        line(Span(note, "yellow"))
    elsewhere = bool(found.managed) and found.state_namespace != state_namespace
    facts = {
        "Owned by": "\n".join(found.owners),
        "Copy of": found.copy_of,
        "Managed by": "\n".join(found.managed_by),
        "Written by": ", ".join(found.field_managers),
        "App": f"{found.app}, of the installation at --state-namespace {found.state_namespace}" * elsewhere,
        "Repository": found.repo and found.repo + (f", ref {found.ref}" if found.ref else ""),
        "File": found.file and place(found.file, found.line),
    }
    if any(facts.values()):
        say()
    for label, text in facts.items():
        if text:
            field(label, text, fit="keep")
    if found.revision:
        show_commit("Commit", found.revision, found.revision_commit)
