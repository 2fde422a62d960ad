"""`gitsync schema` has every released key of the config file."""

import json

from tests.compatibility.interface import RELEASED, assert_has_all


def listed_keys(item, path=""):
    if isinstance(item, dict):
        for key, below in item.items():
            yield from listed_keys(below, f"{path}{key}.")
    elif isinstance(item, list):
        for each in item:
            yield from listed_keys(each, path)
    else:
        yield from {path + item, path + item.partition("=")[0], path.removesuffix(".")}


def schema_keys(schema, definitions, path=""):
    """Dotted paths such as `apps.helm.chart`, and PATH=WORD for each value of a choice."""
    if "$ref" in schema:
        yield from schema_keys(definitions[schema["$ref"].rpartition("/")[2]], definitions, path)
    yield from (f"{path}={word}" for word in schema.get("enum", ()))
    for key, below in schema.get("properties", {}).items():
        key_path = f"{path}.{key}".removeprefix(".")
        yield key_path
        yield from schema_keys(below, definitions, key_path)
    for alternative in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from schema_keys(alternative, definitions, path)


def test_schema_has_every_key(product):
    schema = json.loads(product.cli("schema").stdout)
    assert_has_all(schema_keys(schema, schema["$defs"]), listed_keys(RELEASED["config"]), "the schema")
