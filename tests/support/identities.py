"""Kubeconfigs and credential plugins to try."""

import json
import sys

import yaml

EXEC_API = "client.authentication.k8s.io/v1"


def token_of(world, user):
    return yaml.safe_load(world.plane.kubeconfig_for(user).read_text())["users"][0]["user"]["token"]


def exec_credential(**status):
    return json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})


def exec_user(command, *args, **fields):
    plugin = {"apiVersion": EXEC_API, "command": command, "args": list(args), "interactiveMode": "Never"}
    return {"exec": plugin | fields}


def python_plugin(source, *args, **fields):
    return exec_user(sys.executable, "-S", "-c", source, *args, **fields)


class Plugin:
    """A shell script as a credential plugin, which a test can rewrite between its runs."""

    def __init__(self, world, **fields):
        self._script = world.folder / "plugin.sh"
        self.user = exec_user("sh", str(self._script), **fields)

    def does(self, script):
        staged = self._script.with_suffix(".new")
        staged.write_text(script)
        staged.replace(self._script)

    def gives(self, **status):
        self.does(f"cat <<'END'\n{exec_credential(**status)}\nEND\n")
