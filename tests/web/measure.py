"""How much work the page is with 500 apps and with 10,000 objects in one: python -m tests.web.measure

A stand-in serves made-up status, so the figures are the browser's alone: the CPU time of its main thread.
"""

import json
import queue
import shutil
import statistics
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.web.conftest import OFFLINE

ROUNDS = 5
PAGE = Path(__file__).parents[2] / "web"
EMPTY_SUMMARY = dict.fromkeys(
    ("healthMessage", "pinned", "targetCommit", "revisionCommit", "polledAt", "held")
) | dict.fromkeys(("replica", "replicaUnknown", "recordedAt"))
EMPTY_ROW = dict.fromkeys(("line", "message", "running", "uses", "pods", "hashedName")) | dict.fromkeys(
    ("notHashed", "randomFields", "managers", "deletingSince")
)


def summary(number, message=None):
    source = {"repo": "https://git.example.com/a/b", "ref": None, "path": ".", "namespace": f"ns-{number}"}
    state = {"sync": "Synced", "health": "Progressing" if message else "Healthy", "message": message}
    commits = {"target": "a" * 40, "revision": "a" * 40}
    rest = {"name": f"app-{number}", "objectCount": 10_000, "errors": [], "suspended": False}
    return EMPTY_SUMMARY | source | state | commits | rest


def objects_of(number):
    name, uses = f"service-{number}", [f"ConfigMap/ns-0/service-{number}-0123456789"]
    row = partial(dict, EMPTY_ROW, namespace="ns-0", name=name, file=name, sync="Synced", health="Healthy")
    pods = [
        {"name": f"{name}-{n}", "health": "Healthy", "message": None, "images": ["web:1"], "uses": uses}
        for n in range(2)
    ]
    return (
        row(group="", kind="ServiceAccount"),
        row(group="", kind="Service"),
        row(group="", kind="ConfigMap", hashedName=f"{name}-0123456789"),
        row(group="apps", kind="Deployment", uses=uses, pods=pods, running={"web:1": 2}),
    )


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=PAGE))
        self.events = queue.Queue()
        self.objects = [row for number in range(2500) for row in objects_of(number)]
        self.answers = {
            "/session": json.dumps({"loginRequired": False, "canControl": True}),
            "/api/v1/apps": json.dumps({"apps": [*map(summary, range(500))], "errors": []}),
            "/api/v1/apps/app-0/history": json.dumps({"history": [], "rollbackTo": None}),
        }
        self.change("the start")

    def change(self, message):
        app = summary(0, message)
        lists = {"objects": self.objects, "kept": [], "oldCopies": [], "skipped": [], "configErrors": []}
        self.answers["/api/v1/apps/app-0"] = json.dumps(app | lists)
        self.events.put(("app", json.dumps(app)))


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answers.get(self.path)
        if not answer and self.path != "/api/v1/events":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if answer else "text/event-stream")
        self.end_headers()
        with suppress(ConnectionError):
            return self.wfile.write(answer.encode()) if answer else self.stream()

    def stream(self):
        events = self.server.events = queue.Queue()
        event = "apps", self.server.answers["/api/v1/apps"]
        while True:
            self.wfile.write("event: {}\ndata: {}\n\n".format(*event).encode())
            event = "ping", "{}"
            with suppress(queue.Empty):
                event = events.get(timeout=5)

    def log_message(self, *arguments):
        pass


def steps(page, server):
    """Each is a name, what to do, and the text that shows when it is done."""
    search, url = page.locator("[name=filter]"), f"http://127.0.0.1:{server.server_port}/#/apps"
    server.change("the start")
    yield "500 apps: load the page", lambda: page.goto(url), "of 500"
    yield "500 apps: one changes", lambda: server.change("first news"), "first news"
    yield "500 apps: search", lambda: search.fill("app-1"), "of 111"
    yield "10,000 objects: open the graph", lambda: page.goto(f"{url}/app-0"), "of 2,500"
    yield "10,000 objects: open the table", lambda: page.keyboard.press("2"), "50 of 10,000"
    yield "10,000 objects: one changes", lambda: server.change("second news"), "second news"
    yield "10,000 objects: search", lambda: search.fill("service-24"), "of 444"


def measure(page, server):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    for name, act, text in steps(page, server):
        before = spent()
        act()
        page.wait_for_function("text => document.body.textContent.includes(text)", arg=text, polling=100)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        yield name, spent() - before


def main():
    with StandIn() as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        rounds = []
        for _ in range(ROUNDS):
            with browser.new_page() as page:
                rounds.append(dict(measure(page, server)))
    for name in rounds[0]:
        print(f"{name:34}{1000 * statistics.median(each[name] for each in rounds):6.0f} ms")


if __name__ == "__main__":
    main()
