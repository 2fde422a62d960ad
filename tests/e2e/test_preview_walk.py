"""Walks an app through random states, and compares each control's preview with the server's audit log.

PREVIEW_SEEDS=1-40 walks with other seeds.
"""

import os
import random
import re
from collections import Counter

import pytest

from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import annotated, config_map, deployment, job, pvc, secret, service
from tests.support.previews import control, preview, short_names
from tests.support.waiting import eventually
from tests.support.world import as_yaml

SETTINGS = (
    {},
    {"sync": "manual"},
    {"selfHeal": False},
    {"sync": "manual", "selfHeal": False, "prune": False},
)
STEPS = 14
WORKLOADS = (("Deployment", "web"), ("StatefulSet", "db"))
HASHED_COPY = re.compile(r"(settings|password)-[a-z0-9]{10}")
VERBS = {
    "create": ["write"],
    "change": ["write"],
    "adopt": ["write"],
    "hook": ["write"],
    "replace": ["delete", "write"],
    "prune": ["delete"],
}


def seeds():
    first, _, last = os.environ.get("PREVIEW_SEEDS", "0-3").partition("-")
    return range(int(first), int(last or first) + 1)


def unjudged(body):
    """The sandbox binds no claims, and an app must become healthy to be rolled back to."""
    return annotated(body, "health", "skip")


def files_of(parts):
    """`parts` maps each optional part of the app to its version."""
    makers = {
        "web": lambda n: deployment(image=f"web:{n}", config="settings", secret="password"),
        "settings": lambda n: config_map(key=str(n)),
        "password": lambda n: secret(key=f"correct horse {n}"),
        "plain": lambda n: config_map("plain", key=str(n)),
        "service": lambda n: service(port=8000 + n),
        "db": lambda n: deployment("db", f"db:{n}", kind="StatefulSet", serviceName="db"),
        "data": lambda n: unjudged(pvc()),
        "hook": lambda n: annotated(job(image=f"migrate:{n}"), "argocd.argoproj.io/hook", "PreSync"),
        "invalid": lambda n: service("invalid", port=-n),
    }
    return {
        f"{name}.yaml": as_yaml(makers[name](n)) if name in makers else "kind: [" for name, n in parts.items()
    }


class Walk:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.parts = dict.fromkeys(("web", "settings", "password", "plain", "service", "data"), 1)
        self.version = 1
        self.seen = Counter()
        self.head = world.repo.replace(files_of(self.parts))
        self.daemon = world.daemon(env=WITH_TOKEN, **SETTINGS[seed % len(SETTINGS)])
        if self.settle()["held"]:
            control(self.daemon, "approve")
        self.daemon.reaches(sync="Synced", health="Healthy")

    def step(self):
        status = self.settle()
        if not status["suspended"] and self.random.random() < 0.3:
            control(self.daemon, "suspend")
            status = self.daemon.reaches(sync="Suspended")
        if self.random.random() < 0.6:
            self.edit_by_hand()
            status = self.settle()
        may_approve = bool(status["held"]) and not status["held"]["approved"]
        weights = {
            "sync": 2,
            "rollback": 2,
            "resume": 6 if status["suspended"] else 1,
            "approve": 8 * may_approve,
        }
        [name] = self.random.choices(list(weights), list(weights.values()))
        if self.random.random() < (0.15 if name == "approve" or status["held"] else 0.8):
            self.push()
            if name == "rollback" or self.random.random() < 0.3:
                self.poll()
        self.compare(name)

    def push(self):
        parts, self.version = self.parts, self.version + 1
        for fault in ("invalid", "unreadable"):
            parts.pop(fault, None)
        for name in self.random.sample(
            ("web", "settings", "password", "plain", "service", "db", "data", "hook"), 3
        ):
            if name in parts and name not in ("web", "settings", "password") and self.random.random() < 0.6:
                del parts[name]
            else:
                parts[name] = self.version
        if self.random.random() < 0.15:
            parts[self.random.choice(("invalid", "unreadable"))] = self.version
        self.head = self.world.repo.replace(files_of(parts))
        print("push", parts)

    def poll(self):
        self.daemon.poll()
        self.settle()

    def edit_by_hand(self):
        world, self.version = self.world, self.version + 1
        containers = [{"name": "app", "image": f"db:{self.version}"}]
        pause = annotated({"metadata": {}}, "paused", self.random.choice(("true", None)))
        kind, name, patch = self.random.choice(
            (
                ("ConfigMap", "plain", {"data": {"key": f"by hand {self.version}"}}),
                ("StatefulSet", "db", {"spec": {"template": {"spec": {"containers": containers}}}}),
                ("ConfigMap", "plain", pause),
                ("Service", "web", None),
            )
        )
        if world.get(kind, name):
            print("by hand", kind, name, patch)
            _ = world.patch(kind, name, patch, "kubectl-edit") if patch else world.delete(kind, name)

    def settle(self):
        """Waits until the daemon has acted on Git's head, and a sync would write nothing more."""

        def probe():
            status = self.daemon.status()
            assert status["target"] == self.head
            assert status["sync"] != "Syncing", status
            assert promised(preview(self.daemon, "sync")) == set()
            assert (status["sync"], status["health"]) != ("Synced", "Progressing")
            return status

        return eventually(probe)

    def compare(self, name):
        shown, templates, mark = preview(self.daemon, name), self.templates(), self.world.mark()
        print(name, promised(shown), shown["obstacles"], shown["refusal"])
        if shown["refusal"]:
            control(self.daemon, name, plan="any", status=409)
            assert self.world.writes(mark) == []
            self.poll()
            return
        control(self.daemon, name, plan=shown["plan"])
        eventually(lambda: self.written(mark) >= promised(shown))
        self.settle()
        assert self.written(mark) == promised(shown)
        now = self.templates()
        restarted = [name for name, template in templates.items() if now.get(name, template) != template]
        assert restarted == short_names(shown["effect"]["restarts"] if shown["effect"] else [])
        self.seen.update(
            [name, *(verb for verb, _, _ in promised(shown)), *["waits"] * len(shown["obstacles"])]
        )

    def written(self, mark):
        """Leaves out hashed copies, which a plan shows as their originals, and a hook's last run."""
        return {
            ("delete" if verb == "delete" else "write", resource, name)
            for verb, resource, name in self.world.writes(mark)
            if not HASHED_COPY.fullmatch(name)
            and not ((verb, name) == ("delete", "migrate") and self.world.get("Job", "migrate"))
        }

    def templates(self):
        live = {f"{kind}/{name}": self.world.get(kind, name) for kind, name in WORKLOADS}
        return {name: body["spec"]["template"] for name, body in live.items() if body}


def promised(shown):
    objects = shown["effect"]["objects"] if shown["effect"] else []
    return {
        (verb, f"{item['kind'].lower()}s", item["name"])
        for item in objects
        for verb in VERBS.get(item["action"], ())
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
def test_each_control_writes_what_its_preview_showed(world, seed):
    walk = Walk(world, seed)
    for _ in range(STEPS):
        walk.step()
    print(walk.seen)
    assert walk.seen.total() > STEPS / 2  # few steps were refused
