"""The released routes, JSON fields, metrics and marks, in the real output of a daemon and of the commands.

One scenario takes an app through enough states to fill every list, and the tests read what it recorded.
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.interface import CHECKS_FIRST_RELEASE, RELEASED, assert_has_all
from tests.compatibility.json_types import TYPES, WORDS, TypeChecker
from tests.compatibility.versions import API_TOKEN, REPOSITORY, Version
from tests.signals.receiver import Receiver
from tests.support.daemons import WEBHOOK_SECRET
from tests.support.manifests import annotated, config_map, deployment, mounted, pvc, service
from tests.support.waiting import eventually
from tests.support.world import World, as_yaml

APP = "/api/v1/apps/{name}"


class Scenario:
    def __init__(self, product):
        self.product = product
        self.world = world = product.world
        self.replies = defaultdict(list)  # by route
        self.outputs = defaultdict(list)  # by command
        self.receivers = {
            kind: world.enter_context(Receiver(world.folder)) for kind in RELEASED["notifications"]
        }

    def request(self, route, params=None, headers=None, **body):
        method, path = route.format(name=self.world.name).split()
        options = {"json": body} if method == "POST" else {"params": params}
        reply = self.daemon.http.request(method, path, headers=headers, **options)
        self.replies[route].append(reply)
        return reply

    def run(self, command, *arguments, exit_code=0):
        output = self.product.json(command.split()[0], *arguments, exit_code=exit_code)
        self.outputs[command].append(output)
        return output

    def commit(self, value, *more):
        hook = annotated(config_map("hook"), "hook", "pre")
        objects = deployment(config="settings"), config_map(key=value), hook, *more
        return self.world.repo.replace({"all.yaml": as_yaml(*objects), "notes.yaml": "not: a manifest"})

    def follow(self, sha, **fields):
        self.request(f"POST {APP}/sync")
        self.daemon.all_reach(self.world.name, target=sha, **fields)

    def read_status(self):
        for route in "GET /api/v1/apps", f"GET {APP}", f"GET {APP}/history":
            self.request(route)
        self.run("status")
        self.run("status APP", self.world.name)
        self.run("history", self.world.name)

    def write_config(self):
        world, receivers = self.world, self.receivers
        (token := world.folder / "token").write_text("a-token-for-commit-statuses")
        notify = [
            {"type": "webhook", "urlFile": str(receivers["webhook"].url_file)},
            {"type": "slack", "urlFile": str(receivers["slack"].url_file)},
            {"type": "github", "apiUrl": receivers["github"].url, "tokenFile": str(token)},
        ]
        app = {"repo": world.repo.url, "name": world.name, "namespace": world.namespace, "notify": notify}
        (config := world.folder / "config.yaml").write_text(yaml.safe_dump({"apps": [app]}))
        return config

    def play(self):
        world, name = self.world, self.world.name
        claim = annotated(pvc(), "health", "skip")
        first = self.commit("first", claim, annotated(service(), "prune", "false"))
        self.daemon = self.product.daemon("--config", self.write_config(), "--page-url=http://localhost/")
        with self.daemon.http.stream("GET", "/api/v1/events") as stream:
            self.replies["GET /api/v1/events"].append(stream)
            self.daemon.all_reach(name, sync="Synced", health="Healthy")
            self.run("wait", name)
            self.run("trace", "deployment/web", "-n", world.namespace)
            self.hold_a_prune(first)
            self.use_the_controls(first)
            self.events = read_events(stream)
        self.use_the_other_routes()
        self.marks = self.read_marks()
        eventually(lambda: any(body["errors"] for body in self.receivers["webhook"].bodies(1)))
        self.posts = {kind: receiver.bodies(1) for kind, receiver in self.receivers.items()}
        self.daemon.stop()
        self.log = self.daemon.log()

        self.run("resume", "--all")
        self.commit("last", claim)
        self.run("sync", *world.source_flags())
        self.run("uninstall", name, "--yes", "--keep-objects")

    def hold_a_prune(self, first):
        """Leaves a held prune, a kept object and an old hashed copy. Then a commit fails."""
        world = self.world
        world.patch("Service", "web", {"metadata": {"annotations": {"gitsync.io/paused": "true"}}})
        second = self.commit("second")
        self.run("diff", *world.source_flags(), exit_code=1)
        self.follow(second, sync="Held", health="Healthy")
        self.request(f"GET {APP}/diff", {"base": first, "target": second})
        eventually(lambda: self.daemon.get(APP.format(name=world.name))["oldCopies"])
        self.read_status()
        self.run("approve", world.name)
        self.daemon.all_reach(world.name, sync="Synced")
        self.follow(self.commit("second", service("bad", port="none")), sync="Failed")
        self.read_status()

    def use_the_controls(self, first):
        name = self.world.name
        confirmed = annotated(service("asks"), "argocd.argoproj.io/sync-options", "Prune=confirm")
        self.follow(self.commit("second", confirmed), sync="Synced")
        self.follow(self.commit("second"), sync="Held")
        self.request(f"POST {APP}/approve", id=self.request(f"GET {APP}").json()["held"]["id"])
        self.daemon.all_reach(name, sync="Synced")
        self.request(f"POST {APP}/suspend", reason="maintenance")
        self.request(f"POST {APP}/resume")
        self.request(f"POST {APP}/rollback", to=first)
        self.run("rollback", name, "--to", first)
        self.run("suspend", name)

    def use_the_other_routes(self):
        for path in "/", "/healthz", "/readyz", "/metrics", "/openapi.json", "/session":
            self.request(f"GET {path}")
        self.refusal = self.daemon.http.get("/api/v1/apps/no-such-app")
        push = {"X-Gitlab-Token": WEBHOOK_SECRET, "X-Gitlab-Event": "Push Hook"}
        self.request("POST /webhook", headers=push)
        self.daemon.http.headers["X-Requested-With"] = "gitsync"
        self.request("POST /login", token=API_TOKEN)
        self.request("POST /logout")

    def read_marks(self):
        world, state = self.world, self.world.state_namespace
        objects = {
            "object": [world.get("Deployment", "web")],
            "hashedCopy": [world.get("ConfigMap", mounted(world.get("Deployment", "web")))],
            "hook": [world.get("ConfigMap", "hook")],
            "record": [world.get("ConfigMap", f"gitsync.{world.name}.inventory", state)],
            "event": world.items("Event", state)[:1],
            "lease": world.items("Lease", state),
        }
        return {kind: own_marks(body["metadata"]) for kind, (body,) in objects.items()}


def own_marks(metadata):
    marks = [*(f"label {key}" for key in metadata.get("labels", ())), *metadata.get("annotations", ())]
    return {mark for mark in marks if "gitsync.io/" in mark} - {"gitsync.io/hook"}


def read_events(stream):
    """Reads what the daemon has sent since it started, up to an event of every kind."""
    events, kind, pings = defaultdict(list), None, 0
    for line in stream.iter_lines():
        if line.startswith("event:"):
            kind = line.removeprefix("event:").strip()
        elif line.startswith("data:"):
            events[kind].append(json.loads(line.removeprefix("data:")))
            pings += events[kind][-1] == {}
            if events.keys() >= RELEASED["serverSentEvents"].keys() or pings > 3:
                break
    return events


@pytest.fixture(scope="module")
def seen(request, plane, tmp_path_factory):
    source = request.getfixturevalue("first_release_source") if CHECKS_FIRST_RELEASE else REPOSITORY
    with World(plane, tmp_path_factory.mktemp("scenario")) as world:
        scenario = Scenario(Version(world, source))
        scenario.play()
    return scenario


@pytest.fixture(scope="module")
def openapi(seen):
    document = seen.replies["GET /openapi.json"][0].json()
    operations = {
        f"{method.upper()} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    return SimpleNamespace(operations=operations, schemas=document["components"]["schemas"])


def test_every_route_answers(seen):
    statuses = {route: {reply.status_code for reply in seen.replies[route]} for route in RELEASED["routes"]}
    assert statuses == {
        route: {204 if route in ("POST /login", "POST /logout") else 200} for route in statuses
    }


def test_openapi_has_every_route_with_its_parameters(openapi):
    assert_has_all([*openapi.operations, "GET /", "GET /openapi.json"], RELEASED["routes"], "OpenAPI")
    for route in openapi.operations.keys() & RELEASED["routes"].keys():
        operation, listed = openapi.operations[route], RELEASED["routes"][route]
        query = [
            parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"
        ]
        assert_has_all(query, listed.get("query", ()), f"the query of {route}")
        body = (
            operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        )
        body = openapi.schemas.get(body.get("$ref", "").rpartition("/")[2], body)
        assert_has_all(body.get("properties", ()), listed.get("body", ()), f"the body of {route}")


def test_openapi_has_every_word(openapi):
    """No scenario reaches all of them. Each is looked up at a field that has its type."""

    def resolved(schema):
        schema = schema.get("items", schema)
        return openapi.schemas.get(schema.get("$ref", "").rpartition("/")[2], schema)

    def words_at(route, *fields):
        schema = resolved(
            openapi.operations[route]["responses"]["200"]["content"]["application/json"]["schema"]
        )
        for field in fields:
            schema = resolved(schema["properties"][field])
        choices = map(resolved, schema.get("anyOf", [schema]))
        return [word for choice in choices for word in choice.get("enum") or [choice["const"]]]

    found = {
        "AppSync": words_at(f"GET {APP}", "sync"),
        "Health": words_at(f"GET {APP}", "health"),
        "ObjectSync": words_at(f"GET {APP}", "objects", "sync"),
        "Outcome": words_at(f"GET {APP}/history", "history", "outcome"),
        "Action": words_at(f"GET {APP}/diff", "objects", "action"),
    }
    for name, listed in WORDS.items():
        assert_has_all(found[name], listed, name)


def test_json_has_every_field(seen):
    log = RELEASED["logLines"]
    samples = [
        *(
            (route, listed["reply"], [reply.json() for reply in seen.replies[route]])
            for route, listed in RELEASED["routes"].items()
            if "reply" in listed
        ),
        ("an error reply", RELEASED["errorReply"], [seen.refusal.json()]),
        *(
            (f"the event {kind}", name, seen.events[kind])
            for kind, name in RELEASED["serverSentEvents"].items()
        ),
        *((f"gitsync {key}", name, seen.outputs[key]) for key, name in RELEASED["commandOutput"].items()),
        *((f"a {kind} message", name, seen.posts[kind]) for kind, name in RELEASED["notifications"].items()),
        ("a log line", log["any"], [line for line in seen.log if "app" not in line]),
        ("the log line of a write", log["write"], [line for line in seen.log if "action" in line]),
        ("the log line of a state", log["state"], [line for line in seen.log if "commit" in line]),
    ]
    checker, problems = TypeChecker(), []
    for where, expected, values in samples:
        try:
            assert values, f"there is no sample of {where}"
            for value in values:
                checker.check(value, expected, where)
        except AssertionError as error:
            problems.append(str(error).splitlines()[0])
    assert not problems, "\n".join(problems)
    assert checker.seen == TYPES.keys()


def test_scrape_has_every_metric_with_its_type_and_labels(seen):
    text = seen.replies["GET /metrics"][0].text
    types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))
    found = {}
    for family in text_string_to_metric_families(text):
        name = family.name if family.name in types else f"{family.name}_total"
        if family.samples:
            found[name] = types[name], {label for sample in family.samples for label in sample.labels}
    listed = RELEASED["metrics"] | (RELEASED["processMetrics"] if Path("/proc/self").exists() else {})
    assert_has_all(found, listed, "/metrics")
    # An added label would change the result of an operator's queries, so the labels must be the same.
    assert {name: found[name] for name in listed} == {
        name: (kind, set(labels)) for name, (kind, *labels) in listed.items()
    }


@pytest.mark.parametrize("kind", RELEASED["written"])
def test_objects_get_their_labels_and_annotations(seen, kind):
    assert_has_all(seen.marks[kind], RELEASED["written"][kind], kind)
