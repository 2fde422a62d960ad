"""`gitsync schema`."""

from gitsync.cli.output import say_json
from gitsync.config.schema import config_schema


def schema() -> None:
    """Print the config file's JSON Schema. An editor can use it to check the file.

    Examples:
      gitsync schema > gitsync.schema.json
    """
    say_json(config_schema())
