"""The help has every released command and flag."""

import re

import pytest

from tests.compatibility.interface import RELEASED, assert_has_all

# Wide enough that no flag is cut or wrapped.
WIDE = {"COLUMNS": "300", "TERMINAL_WIDTH": "300", "NO_COLOR": "1"}


def table_rows(product, *command):
    """The rows of the help's tables. A flag that only an example or a description mentions does not count."""
    done = product.cli(*command, "--help", env=WIDE)
    assert done.returncode == 0, done.stderr
    return re.findall(r"^[│|] (?:\* +| {3})?(\S.*)", re.sub(r"\x1b\[[\d;]*m", "", done.stdout), re.MULTILINE)


def flags_in(rows):
    for row in rows:
        if found := re.match(r"((?:--?[a-z][-a-z]* +)+)(?:<(\w+(?:\|\w+)+)>)?", row):
            names = found[1].split()
            yield from names
            yield from (f"{names[0]}={choice}" for choice in re.findall(r"\w+", found[2] or ""))


def test_every_command_and_global_flag_is_listed(product):
    rows = table_rows(product)
    assert_has_all([row.split()[0] for row in rows if row[0] != "-"], RELEASED["commands"], "gitsync")
    assert_has_all(flags_in(rows), RELEASED["globalFlags"], "gitsync")


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_command_has_its_flags(product, command):
    groups = [item if isinstance(item, list) else [item] for item in RELEASED["commands"][command]]
    listed = [flag for group in groups for flag in group]
    assert_has_all(flags_in(table_rows(product, command)), listed, f"gitsync {command}")
