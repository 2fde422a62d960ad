"""Makes one step of a scenario with Helm or with gitsync, through their command lines."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.parity.chart_files import write_chart


class ToolFailed(Exception):
    """A command did not end as the step requires."""


def run_helm(home, *arguments):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    done = subprocess.run(
        ["helm", *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        raise ToolFailed(f"helm {arguments[0]}: {done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class ChartVersion:
    name: str
    version: str
    source: Path  # as it is committed to Git
    archive: Path  # as `helm package` packs it
    repository: str  # where the archive is served


def prepare_versions(scenario, folder, corpus, server):
    """Returns the first and the next version of the chart."""
    versions = []
    for is_next in (False, True):
        source, packed = folder / f"source-{is_next:d}", folder / f"packed-{is_next:d}"
        about = write_chart(scenario, source, corpus, is_next)
        write_chart(scenario, packed, corpus, is_next)
        update = ["--dependency-update"] if about.get("dependencies") else []
        run_helm(folder, "package", packed / "chart", "--destination", packed, *update)
        (archive,) = packed.glob("*.tgz")
        server.publish(about["name"], about["version"], archive.read_bytes())
        versions.append(
            ChartVersion(about["name"], about["version"], source, archive, f"{server.url}/charts")
        )
    return versions


class HelmTool:
    def __init__(self, scenario, versions, cluster, home):
        self.hooks = {}  # the events of each hook that a release has had, by its kind and name
        self._scenario = scenario
        self._versions = versions
        self._home = home
        self._flags = "--namespace", scenario.name, "--kubeconfig", cluster.kubeconfig
        self._revisions = {}

    def make(self, step):
        for release in self._scenario.releases:
            if step.back_to:
                run_helm(self._home, "rollback", release, self._revisions[step.back_to], *self._flags)
            else:
                self._release(release, step)

    def _release(self, name, step):
        chart, values = self._versions[step.is_next_version], self._home / "helm-values.json"
        values.write_text(json.dumps(step.values))
        served = chart.name, "--repo", chart.repository, "--version", chart.version
        source = served if self._scenario.is_served else [chart.archive]
        verb = "install" if step.name == "install" else "upgrade"
        output = run_helm(self._home, verb, name, *source, "--values", values, "-o", "json", *self._flags)
        release = json.loads(output)
        self._revisions[step.name] = release["version"]
        self.hooks |= {f"{hook['kind']}/{hook['name']}": hook["events"] for hook in release.get("hooks", [])}


class GitsyncTool:
    def __init__(self, scenario, versions, cluster, product):
        self._scenario = scenario
        self._versions = versions
        self._cluster = cluster
        self._product = product
        self._world = product.world
        self._committed = None
        self._config = None

    def make(self, step):
        if step.back_to:
            for release in self._scenario.releases:
                self._run("rollback", release)
        else:
            self._declare(step)
        self.sync(step)

    def sync(self, step):
        # A rollback goes to the last release that was seen healthy.
        wait = ["--wait"] if step.is_healthy and not step.back_to else []
        done = self._product.cli("sync", "--config", self._config, "--timeout=40s", "-o", "json", *wait)
        apps = json.loads(done.stdout).get("apps", [])
        wanted = "RolledBack" if step.back_to else "Synced"
        if [(app["sync"], app["errors"]) for app in apps] != [(wanted, [])] * len(self._scenario.releases):
            raise ToolFailed(f"gitsync sync: {done.stderr}{[(app['sync'], app['errors']) for app in apps]}")
        if wait and done.returncode:
            raise ToolFailed(f"gitsync sync --wait: {done.stderr}")

    def _run(self, *arguments):
        if (done := self._product.cli(*arguments)).returncode:
            raise ToolFailed(f"gitsync {arguments[0]}: {done.stderr}")

    def _declare(self, step):
        scenario, chart = self._scenario, self._versions[step.is_next_version]
        files, helm = {"app/README.md": ""}, dict(scenario.helm_keys)
        if scenario.is_served:
            helm |= {"chart": f"{chart.repository}/{chart.name}", "version": chart.version}
        else:
            helm["chart"] = "../chart"
            paths = (path for path in chart.source.rglob("*") if path.is_file())
            files |= {str(path.relative_to(chart.source)): path.read_bytes() for path in paths}
        if scenario.values_in == "file":
            files["app/values.yaml"] = json.dumps(step.values)
            helm["valuesFiles"] = ["values.yaml"]
        elif scenario.values_in == "inline":
            helm["values"] = step.values
        else:
            helm["valuesFrom"] = self._store_values(step.values)
        if files != self._committed:  # a change outside Git must make a release without a commit
            self._world.repo.replace(files)
            self._committed = files
        keys = {"namespace": scenario.name, "path": "app", "helm": helm}
        self._config = self._world.config(*(self._world.app(name=name, **keys) for name in scenario.releases))

    def _store_values(self, values):
        """The host goes into a Secret, and overrides the one in the ConfigMap that has the other values."""
        both = {"apiVersion": "v1", "metadata": {"name": "values"}}
        self._cluster.apply(
            both | {"kind": "ConfigMap", "data": {"values.yaml": json.dumps(values | {"host": "unused"})}},
            both | {"kind": "Secret", "stringData": {"host": values["host"]}},
        )
        return [{"configMap": "values"}, {"secret": "values", "key": "host", "targetPath": "host"}]
