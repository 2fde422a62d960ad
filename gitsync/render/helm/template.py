"""Renders the app's chart twice, since only a second render shows which values are random."""

from __future__ import annotations

from collections.abc import Iterator

from gitsync.config.sections import Helm
from gitsync.model.objects import Manifest, Skipped
from gitsync.model.redact import without_credentials
from gitsync.render.helm import tracing
from gitsync.render.helm.chart import Assembler, Chart
from gitsync.render.helm.credentials import credentials_in
from gitsync.render.helm.output import Output
from gitsync.render.helm.schemas import is_self_contained
from gitsync.render.helm.unknown_apis import check_unknown_apis
from gitsync.render.helm.unused import unrendered
from gitsync.render.inputs import Cluster
from gitsync.render.job import BadReference, Job, follow, follow_to_file, refuse_lfs_pointer
from gitsync.render.output import to_yaml
from gitsync.render.parsing import as_json, parse_map
from gitsync.render.remote.hosts import Url
from gitsync.render.unused import used_despite_patterns
from gitsync.runtime.process import ExitError

_STAGED = "gitsync-chart"


def render_chart(job: Job, folder: str, cluster: Cluster) -> list[list[Manifest]]:
    """One list of manifests, or two where the renders differ."""
    helm = job.app.helm or Helm.model_validate({})
    job.helm_mode = "install"
    assembler = Assembler(job)
    chart = _assemble(job, assembler, helm, folder)
    if capabilities := cluster.capabilities():
        staged = job.workshop.folder / _STAGED
        job.unknown_api = check_unknown_apis(staged, chart.location, capabilities.unknown_apis)
    flags = [
        f"--namespace={job.app.namespace}",
        "--include-crds",
        *_values(job, helm, folder),
        *_capabilities(cluster),
        *_schema_flags(job, assembler.schemas),
    ]
    command = "template", *flags, "--", helm.release_name or job.app.name, f"./{_STAGED}"
    runs = 1 if job.has_decoys else 2
    try:
        printed = job.workshop.in_parallel(
            lambda args: job.workshop.run("helm", *args, about=chart.location), [command] * runs
        )
    except ExitError as error:
        raise tracing.explain(job, error.stderr, chart, _STAGED) from None
    outputs = [Output(job, chart, text) for text in dict.fromkeys(printed)]
    job.skipped += [*outputs[0].hooks, *unrendered(chart)]
    if helm.version and not chart.is_remote:
        job.skipped.append(
            Skipped(chart.location, "the chart is in the repository, so helm.version is not used")
        )
    rendered = {manifest.origin.file for manifest in outputs[0].manifests}
    job.skipped += used_despite_patterns(job.app, folder, rendered)
    return [output.manifests for output in outputs]


def _assemble(job: Job, assembler: Assembler, helm: Helm, folder: str) -> Chart:
    try:
        if not helm.chart or "://" not in helm.chart:
            return assembler.local(follow(job.paths, folder, helm.chart or "."), _STAGED)
        url = Url.parse(helm.chart.rstrip("/"))
        if url is None:
            fix = "write https://HOST/PATH/NAME or oci://HOST/PATH/NAME, with no credentials"
            raise BadReference("is not a URL that gitsync fetches", fix)
        if not helm.version:
            raise BadReference("has no version", "set the app's helm.version")
        return assembler.remote(url, helm.version, _STAGED)
    except BadReference as bad:
        if helm.chart:
            raise bad.at(f"the app's chart {without_credentials(helm.chart)}", None) from None
        raise bad.at("the chart", folder or ".") from None


def _values(job: Job, helm: Helm, folder: str) -> Iterator[str]:
    files = []
    for reference in helm.values_files:
        try:
            files.append(follow_to_file(job.paths, folder, reference))
        except BadReference as bad:
            raise bad.at(f"the app's values file {without_credentials(reference)}", folder or ".") from None
    contents = job.read(files)
    opened = job.sops.open_all([(file.path, contents[file.path]) for file in files])
    for file, text in zip(files, opened, strict=True):
        refuse_lfs_pointer(file.path, text.content)
        job.secret_inputs.update(credentials_in(parse_map(file.path, text.content, job.limits)))
    texts = [text.content for text in opened]
    if helm.values:
        job.secret_inputs.update(credentials_in(as_json(helm.values)))
        texts.append(to_yaml([as_json(helm.values)]).encode())
    for content in texts:
        yield f"--values={job.workshop.write(job.workshop.new_name('values'), content).name}"


def _capabilities(cluster: Cluster) -> Iterator[str]:
    if capabilities := cluster.capabilities():
        yield f"--kube-version={capabilities.kube_version}"
        yield from (f"--api-versions={version}" for version in capabilities.api_versions)


def _schema_flags(job: Job, schemas: list[tuple[str, bytes]]) -> list[str]:
    reason = "values are not checked: a schema is unreadable, or refers to another file or a URL"
    unsafe = [Skipped(file, reason) for file, schema in schemas if not is_self_contained(schema)]
    job.skipped += unsafe
    return ["--skip-schema-validation"] if unsafe or not job.checks_schemas else []
