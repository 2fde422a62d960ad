"""Finds and renders one chart that a kustomization lists, as `kustomize build --enable-helm` would."""

from __future__ import annotations

import posixpath
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from gitsync.model.objects import Skipped
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import without_credentials
from gitsync.render.errors import BadReference, BuildError
from gitsync.render.helm.chart import Assembler, Chart
from gitsync.render.helm.contents import ChartContents
from gitsync.render.helm.output import HelmOutput
from gitsync.render.helm.template import run_template, unrendered
from gitsync.render.helm.values import schema_flags
from gitsync.render.kustomize.chart_entries import ChartEntry
from gitsync.render.kustomize.chart_values import ValuesFile, values_flags_for
from gitsync.render.kustomize.locations import Folder
from gitsync.render.kustomize.stage import SourceFile
from gitsync.render.output import to_yaml
from gitsync.render.parse.reader import line_of
from gitsync.render.remote.download import allowed_url
from gitsync.render.state import RenderState, follow

_DEFAULT_RELEASE = "release-name"  # that of `helm template`
_ANY_VERSION, _ANY_VERSION_OR_PRERELEASE = "*", ">0.0.0-0"


class ListedChart:
    """Finding it notes which files are in use. It is fetched and rendered only if a build needs it."""

    def __init__(
        self,
        state: RenderState,
        entry: ChartEntry,
        source: SourceFile,
        base: Folder,
        chart_home: str,
        read_values: Callable[[str], ValuesFile],
    ) -> None:
        self.skipped: list[Skipped] = []
        self.unrendered: list[Skipped] = []
        self._state = state
        self._entry = entry
        self._source = source
        versioned = f"{entry.name}-{entry.version}" if entry.version and entry.repo else ""
        self._home = posixpath.normpath(posixpath.join(chart_home, versioned, entry.name))
        self.folder = self._find(base)
        # Kustomize unpacks a download into its home, so a values file can be one of the chart's own.
        self._values: list[ValuesFile | str] = []
        for reference in filter(None, (entry.values_file, *entry.additional_values_files)):
            is_packed = not self.folder and posixpath.normpath(reference).startswith(f"{self._home}/")
            with self._about(
                f"the values file {without_credentials(reference).partition('?')[0]}", reference
            ):
                self._values.append(reference if is_packed else read_values(reference))

    def render(self, inherited_namespace: str) -> list[HelmOutput]:
        """Returns two outputs if the chart has random values."""
        state, entry = self._state, self._entry
        staged = state.workspace.new_name("gitsync-listed-chart")
        assembler = Assembler(state, self.folder.paths if self.folder else None)
        with self._about(f"the chart {entry.name}", entry.name):
            chart = self._assemble(assembler, staged)
        values = [
            each if isinstance(each, ValuesFile) else self._packed(chart, staged, each)
            for each in self._values
        ]
        first = values.pop(0) if entry.values_file else self._own_file(chart, staged, "values.yaml")
        flags = [
            f"--namespace={entry.namespace or inherited_namespace or state.app.namespace}",
            *values_flags_for(state, entry, first or ValuesFile(chart.location, b""), values),
            *schema_flags(state, assembler.schemas),
            *(f"--api-versions={version}" for version in entry.api_versions),
        ]
        optional = {
            "--include-crds": entry.include_crds,
            "--no-hooks": entry.skip_hooks,
            "--skip-tests": entry.skip_tests,
            f"--kube-version={entry.kube_version}": bool(entry.kube_version),
        }
        flags += (flag for flag, is_set in optional.items() if is_set)
        release_name = self._release_name()
        try:
            outputs = run_template(state, chart, staged, release_name, flags)
        except BuildError as error:
            if "release name" in error.cause:
                fix = "set its releaseName to at most 53 lower-case letters, digits and dashes"
                error.problem = self._problem(error.problem.message, fix, entry.release_name or entry.name)
            else:
                fix = "run `kustomize build --enable-helm` to try a fix"
                error.problem = replace(error.problem, fix=fix)
            raise
        self.skipped += outputs[0].hooks
        state.warnings += outputs[0].warnings
        self.unrendered += unrendered(chart)
        if ChartContents(state.workspace.folder / staged, (), state.limits).uses_lookup:
            reason = f"`lookup` finds nothing in the chart {entry.name}; for that, make it an app of its own"
            self.skipped.append(Skipped(self._source.file or "", reason))
        if self.folder and entry.version and not entry.repo and entry.version != chart.version:
            reason = f"the chart {entry.name} has no repo, so its version is not used"
            self.skipped.append(Skipped(self._source.file or "", reason))
        return outputs

    def _find(self, base: Folder) -> Folder | None:
        """The chart's folder in the repository, which Kustomize prefers to a download."""
        with self._about(f"the chart {self._entry.name} has no repo, and {self._home}", self._entry.name):
            try:
                path = follow(base.paths, base.path, self._home)
                if base.paths.file(path):
                    raise BadReference("is a file", "unpack the chart there")
            except BadReference:
                if self._entry.repo:
                    return None
                raise
        return Folder(base.paths, path)

    def _assemble(self, assembler: Assembler, staged: str) -> Chart:
        entry = self._entry
        if self.folder:
            return assembler.local(self.folder.path, staged)
        address = f"{entry.repo.rstrip('/')}/{entry.name}"
        url = allowed_url(self._state, address, schemes=("https", "http", "oci"))
        newest = _ANY_VERSION_OR_PRERELEASE if entry.devel else _ANY_VERSION
        return assembler.remote(url, entry.version or newest, staged)

    def _packed(self, chart: Chart, staged: str, reference: str) -> ValuesFile:
        name = posixpath.normpath(reference).removeprefix(f"{self._home}/")
        if file := self._own_file(chart, staged, name):
            return file
        raise Failure(self._problem(f"the chart {chart.name} has no {name}", "correct the path", reference))

    def _own_file(self, chart: Chart, staged: str, name: str) -> ValuesFile | None:
        if not chart.is_remote:
            return ValuesFile(*chart.files[name]) if name in chart.files else None
        # The archive's size was checked when it was staged.
        with tarfile.open(self._state.workspace.folder / staged, "r:gz") as packed:
            for member in packed:
                is_it = member.isfile() and member.name.partition("/")[2] == name
                if is_it and (opened := packed.extractfile(member)):
                    return ValuesFile(f"{chart.location}/{name}", opened.read())
        return None

    def _release_name(self) -> str:
        """Evaluates `nameTemplate` in a chart: Helm's own flag could read the environment and use DNS."""
        template, workspace = self._entry.name_template, self._state.workspace
        if "{{" not in template:
            return self._entry.release_name or template or _DEFAULT_RELEASE
        staged = workspace.new_name("gitsync-name")
        body = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nname: {{ tpl .Values.name . | quote }}"
        metadata = {"apiVersion": "v2", "name": "name", "version": "1.0.0"}
        workspace.write(f"{staged}/Chart.yaml", to_yaml([metadata]).encode())
        workspace.write(f"{staged}/values.yaml", to_yaml([{"name": template}]).encode())
        workspace.write(f"{staged}/templates/name.yaml", body.encode())
        fix = "set releaseName instead"
        try:
            outputs = run_template(
                self._state, Chart("name", "", "nameTemplate"), staged, _DEFAULT_RELEASE, []
            )
        except BuildError as error:
            raise BuildError(self._problem("nameTemplate failed", fix, "nameTemplate"), error.cause) from None
        if len(outputs) > 1:
            message = "nameTemplate gives a random name, so each render would replace the chart's objects"
            raise Failure(self._problem(message, fix, "nameTemplate"))
        return str(outputs[0].manifests[0].body["name"])

    def _problem(self, message: str, fix: str, words: str) -> Problem:
        return Problem(message, fix, self._source.file, line_of(words, self._source.content))

    @contextmanager
    def _about(self, what: str, words: str) -> Iterator[None]:
        """Reports a bad reference at the line of the kustomization that has `words`."""
        try:
            yield
        except BadReference as bad:
            raise bad.at(what, self._source.file, line_of(words, self._source.content)) from None
