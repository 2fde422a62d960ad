"""Values that running clusters depend on. Changing one restarts users' Pods or loses their records."""

import base64
import json
import zlib

import pytest

from gitsync.apply.hashing.names import hashed_name, suffixed_by_kustomize
from gitsync.config import AppSpec
from gitsync.model.kinds import CONFIG_MAP, JOB, SECRET
from gitsync.model.record import CommitHold, ConfigPin, Entry, HookRun, Inventory, PruneHold, Source
from gitsync.store.record_format import (
    chunk_count,
    chunk_of,
    decode_entries,
    decode_head,
    encode_entries,
    encode_head,
)

SALT = bytes(range(32))
SETTINGS, PASSWORD = CONFIG_MAP.ref("shop", "settings"), SECRET.ref("shop", "password")


@pytest.mark.parametrize(
    ("ref", "body", "name"),
    [
        (SETTINGS, {"data": {"b": "2", "a": "é🚀"}}, "settings-w2zgohwwcb"),
        (SETTINGS, {"binaryData": {"a": "/wA="}}, "settings-7q65orj34e"),
        (PASSWORD, {"data": {"key": "aGk="}}, "password-hydqyxl3pk"),
        (PASSWORD, {"data": {"key": "aGk="}, "type": "Opaque"}, "password-hydqyxl3pk"),
        (PASSWORD, {"data": {"key": "aGk="}, "type": "example.com/key"}, "password-6xgrd6pysn"),
    ],
)
def test_hashed_names_are_frozen(ref, body, name):
    assert hashed_name(ref, body, SALT) == name


def test_only_a_secrets_name_depends_on_the_salt_and_the_namespace():
    body = {"data": {"key": "aGk="}}

    def names(ref):
        return {
            hashed_name(ref._replace(namespace=ns), body, salt) for ns in "ab" for salt in (SALT, b"other")
        }

    assert (len(names(SETTINGS)), len(names(PASSWORD))) == (1, 4)


def test_a_long_name_is_cut_to_a_valid_one_and_the_hash_covers_all_of_it():
    first, second = (
        hashed_name(CONFIG_MAP.ref("shop", "a" * 241 + f".{end}"), {"data": {"a": "b"}}, SALT) for end in "xy"
    )
    assert (first[:-10], second[:-10], first != second) == ("a" * 241 + "-", "a" * 241 + "-", True)


@pytest.mark.parametrize(
    ("ref", "body", "expected"),
    [
        (CONFIG_MAP.ref("", "a-tgddd9gc5f"), {"data": {"x": "<1>&é", "b": "2"}}, True),
        (CONFIG_MAP.ref("", "bin-4mccgkhk5g"), {"binaryData": {"b.bin": "/wA="}}, True),
        (SECRET.ref("", "s-hb2dth72f6"), {"data": {"p": "cQ=="}}, True),
        (CONFIG_MAP.ref("", "a-tgddd9gc5f"), {"data": {"x": "changed after the build"}}, False),
    ],
)
def test_kustomizes_suffix_counts_only_where_it_fits_the_content(ref, body, expected):
    assert suffixed_by_kustomize(ref, body) is expected


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"repo": "https://token@example.com/team/Shop.git"}, "shop"),
        (
            {"repo": "git@example.com:shop.git", "path": "./deploy/prod/", "namespace": "eu"},
            "shop-deploy-prod-eu",
        ),
        ({"repo": "/srv/shop/.git"}, "shop"),
        ({"repo": "/srv/shop", "path": "日本"}, "shop-tqjb5bdd"),
        (
            {"repo": "/srv/shop", "path": "x" * 70},
            "shop-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-mt3clxfi",
        ),
    ],
)
def test_default_app_names_are_frozen(keys, name):
    assert AppSpec.model_validate(keys).name == name


ENTRIES = {
    SETTINGS: Entry("u1", "d1", "f1", prune="no", collected=True, foreign_keys=True),
    JOB.ref("shop", "migrate"): Entry(
        "u2", pin=ConfigPin("basis", (("ConfigMap", "settings", "settings-abc"),))
    ),
    PASSWORD: Entry(left_at=1.5, other_source=True, approval="held"),
}
INVENTORY = Inventory(
    Source("/srv/shop", ".", "shop"),
    3,
    "main",
    "abc",
    "salt-digest",
    PruneHold("1f", "why"),
    CommitHold("2e", "def", "salt-next", ("create A",), approved=True),
    HookRun("3d", "salt-next", install=False, resumes=1, done=("pre",), failed="why"),
    entries=ENTRIES,
)
FORMAT_1_HEAD = {
    "source": {"repo": "/srv/shop", "path": ".", "namespace": "shop"},
    "size": 3,
    "ref": "main",
    "revision": "abc",
    "hold": {"id": "1f", "reason": "why"},
    "output": "salt-digest",
    "gate": {"id": "2e", "commit": "def", "output": "salt-next", "changes": ["create A"], "approved": True},
    "run": {
        "id": "3d",
        "output": "salt-next",
        "install": False,
        "resumes": 1,
        "done": ["pre"],
        "failed": "why",
        "owes_install": False,
    },
    "customised": False,
    "uninstalling": False,
    "chunks": [],
}
FORMAT_1_ENTRIES = (
    "eJxVUEFqAzEM/IvO20IKveSaWyGnHhezeG2t18S1jCynlJC/V96SpDlJM2hmJI0jwAAHyksMR1u0ryttBUViDhWGC7ToYQ9tp7SP"
    "Aaso8h0tOoFcOOZOLZ0q3DIqyKTAUUroBFUu3FAFxBhDnk74U/+4qxm2FT7RMcojv9hav4l9z0+4yGQ1Yvf6PgDJijxVauzw5mtL"
    "YTrbpMErJg+b62zFrWr1QfPD9ysGtoL/znrraTHDvitq1IvH8fkj91fc2xc7OzDGXI35BY/zaRo="
)


def test_a_record_of_format_1_opens_whole():
    assert decode_head(FORMAT_1_HEAD, decode_entries({"entries": FORMAT_1_ENTRIES})) == INVENTORY


def test_a_record_is_read_back_as_written():
    assert decode_head(encode_head(INVENTORY, []), decode_entries(encode_entries(ENTRIES))) == INVENTORY


def test_what_a_later_version_adds_to_an_entry_is_skipped():
    stored = encode_entries({SETTINGS: Entry("u1", provenance="created")})
    added = json.dumps([{"provenance": "created", "later": 1}]).encode()
    stored["additions"] = base64.b64encode(zlib.compress(added)).decode()
    assert decode_entries(stored) == {SETTINGS: Entry("u1", provenance="created")}


def test_an_entry_stays_in_the_chunk_that_holds_it():
    assert [chunk_count(entries) for entries in (0, 500, 501, 1001, 100_000)] == [1, 1, 2, 4, 256]
    assert [chunk_of(ref, 256) for ref in ENTRIES] == [40, 220, 224]
