"""The config file's JSON Schema, for editors. Its keys and types come from the models that read the file."""

from __future__ import annotations

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from gitsync.config.app import AppSpec
from gitsync.config.loading import ConfigFile
from gitsync.model.durations import format_duration
from gitsync.model.objects import Json

_DURATION = r"^(([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+|0)$"
_LABEL = r"^([a-z0-9]|\{dir\})(([-a-z0-9]|\{dir\})*([a-z0-9]|\{dir\}))?$"

_DESCRIPTIONS = {
    "ConfigFile": {
        "apps": "The apps to deploy. Optional beside appsFrom.",
        "defaults": "Keys for every app. An app's key replaces the default, but vars and labels add up.",
        "appsFrom": "A list of more apps, kept in Git.",
    },
    "AppsFrom": {
        "repo": "The repository that holds the list. Default: the one in defaults.",
        "ref": "The ref to follow. Default: the one in defaults, or the remote's HEAD.",
        "path": "A file with apps:, or a folder of such files.",
    },
    "App": {
        "repo": "A Git URL or a local path. Required, here or in defaults.",
        "ref": "A branch, tag, commit, refs/... or semver:RANGE. Default: the remote's HEAD.",
        "path": "A folder or one file in the repository. With a *, as in apps/*, each folder is an app.",
        "namespace": "For objects that have none; created if needed. May hold {dir}.",
        "name": "A DNS label, which may hold {dir}. Default: from the repository, path and namespace.",
        "interval": "How often to poll Git, such as 300ms, 10s or 1h.",
        "hash": "Give the ConfigMaps and Secrets that Pods use immutable, hashed copies.",
        "prune": "Delete what leaves Git.",
        "selfHeal": "Repair drift.",
        "ignoreFields": "Fields that are set on create, and then left to others.",
        "sync": "With manual, each commit is held for `gitsync approve`.",
        "rollback": "With auto, a release that turns Degraded or misses healthTimeout is undone.",
        "dependsOn": "Apps that must be synced and healthy first. A name may hold {dir}.",
        "healthTimeout": "How long an object may be Progressing before it is Degraded.",
        "healthChecks": "CEL expressions that judge the health of a kind.",
        "serviceAccount": "NAMESPACE/NAME of the account as which the app's objects are read and written.",
        "auth": "Credentials for the repository. The files are read at each use.",
        "verify": "Deploy only commits that one of these keys signed.",
        "include": "Read only the files that match these .gitignore patterns.",
        "exclude": "Skip the files that match these .gitignore patterns.",
        "kustomize": "Kustomize options, also applied to plain and Helm output.",
        "helm": "Helm options.",
        "labels": "Added to every object.",
        "vars": "Values for ${NAME} in manifests.",
        "varsFrom": "Secrets and ConfigMaps that hold variables. A later one wins, and vars wins over all.",
        "notify": "Who is told what happens to the app: one receiver, or a list.",
    },
    "Notify": {
        "type": "A Slack message, a JSON POST, or a GitHub commit status.",
        "urlFile": "For slack and webhook: a file with the URL. It is read at each use.",
        "tokenFile": "A file with a Bearer token. Required for github, optional for webhook.",
        "events": "For slack and webhook: what to send. Default: all but deployed.",
        "apiUrl": "For github: the address of its API. Default: from the repository's host.",
        "caFile": "PEM certificates to trust for HTTPS, in place of the system's.",
        "environment": "A word such as prod, which tells this installation's messages from another's.",
    },
    "Auth": {
        "tokenFile": "A file with an access token for HTTPS.",
        "username": "The user name for passwordFile or tokenFile.",
        "passwordFile": "A file with the password of username.",
        "sshKeyFile": "A private SSH key. Needs knownHostsFile.",
        "knownHostsFile": "The SSH host keys to trust.",
        "caFile": "The PEM certificates to trust for HTTPS.",
    },
    "Verify": {
        "sshSignersFile": "An allowed-signers file of SSH keys.",
        "gpgKeysFile": "A file of public GPG keys.",
    },
    "Kustomize": {
        "namespace": "Moves every namespaced object to this namespace.",
        "patches": "As in a kustomization.yaml.",
        "components": "Folders of Kustomize components.",
        "images": "As in a kustomization.yaml.",
        "allowRemote": "Hosts from which remote bases may be fetched.",
    },
    "Helm": {
        "chart": "A chart that is not at the app's path.",
        "version": "The version of that chart.",
        "releaseName": "Default: the app's name.",
        "valuesFiles": "Files of values in the repository. A later one wins.",
        "values": "Values, which win over valuesFiles.",
    },
    "VarsFrom": {
        "secret": "A Secret, as NAME or NAMESPACE/NAME.",
        "configMap": "A ConfigMap, as NAME or NAMESPACE/NAME.",
    },
    "IgnoreFields": {
        "kind": "The kind of the objects.",
        "name": "Only the object of this name.",
        "fields": "Paths such as spec.template.spec.containers[name=app].resources.",
    },
    "HealthCheck": {
        "group": "The kind's API group.",
        "kind": "The kind to judge.",
        "healthy": "CEL that is true of a healthy object.",
        "degraded": "CEL that is true of a degraded object.",
    },
}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def config_schema() -> Json:
    models = models_json_schema(
        [(ConfigFile, "validation"), (AppSpec, "validation")], schema_generator=_Untitled
    )
    sections: Json = models[1]["$defs"]
    app = sections["App"] = sections.pop("AppSpec") | {"title": "App"}  # the name that editors know
    del app["required"]  # any key may come from the defaults
    keys = app["properties"]
    for key in ("interval", "healthTimeout"):
        keys[key] = {"type": "string", "pattern": _DURATION, "default": format_duration(keys[key]["default"])}
    for label in (keys["name"]["anyOf"][0], keys["namespace"], keys["dependsOn"]["items"]):
        label["pattern"] = _LABEL
    keys["notify"] = {"anyOf": [keys["notify"]["items"], {**keys["notify"], "type": ["array", "null"]}]}
    sections["ConfigFile"]["properties"] |= {
        "apps": {"type": ["array", "null"], "items": {"$ref": "#/$defs/App"}},
        "defaults": {"anyOf": [{"$ref": "#/$defs/App"}, {"type": "null"}]},
    }
    for name, section in sections.items():
        for key, schema in section["properties"].items():
            schema["description"] = _DESCRIPTIONS[name][key]
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **sections.pop("ConfigFile"),
        "title": "gitsync config file",
        "anyOf": [
            {"required": ["apps"], "properties": {"apps": {"type": "array", "minItems": 1}}},
            {"required": ["appsFrom"], "properties": {"appsFrom": {"type": "object"}}},
        ],
        "$defs": dict(sorted(sections.items())),
    }
