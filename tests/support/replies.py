"""Reads what gitsync prints and serves, without the product's own models."""

import json
import re
from typing import NamedTuple

_CHANGE = re.compile(
    r"^(created|updated|replaced|repaired|started|pruned|released|collected) ([A-Z]\w*/.+?)(?: \(.*)?$",
    re.MULTILINE,
)


class Reply(dict):
    """A JSON object whose fields are also attributes: `status.old_copies` is `status["oldCopies"]`."""

    def __getattr__(self, name):
        try:
            return self[re.sub("_(.)", lambda match: match[1].upper(), name)]
        except KeyError:
            raise AttributeError(name) from None


def parse_reply(text):
    return json.loads(text, object_hook=Reply)


class Change(NamedTuple):
    """One write that `gitsync sync` reported."""

    verb: str
    object: str  # KIND/NAMESPACE/NAME, or KIND/NAME

    @property
    def kind(self):
        return self.object.partition("/")[0]

    @property
    def name(self):
        return self.object.rpartition("/")[2]


def parse_changes(text):
    return [Change(*found) for found in _CHANGE.findall(text)]


class CommandFailed(Exception):
    """A command ended without a result. The message is what it wrote to stderr."""


def only_app(done):
    """Returns the one app in the output of a command that ran with `-o json`."""
    apps = parse_reply(done.stdout).get("apps")
    if not apps:
        raise CommandFailed(done.stderr)
    (app,) = apps
    return app
