"""Text stays text, and sizes stay bounded."""

import pytest
from markdown_it import MarkdownIt

from gitsync.cli.diff_format import as_markdown, object_lines, summary_lines, verdict
from gitsync.diff import report as limits
from gitsync.diff.findings import Finding, Findings, OriginalNames
from gitsync.diff.report import report
from gitsync.model.annotations import Policy
from gitsync.model.desired import Desired
from gitsync.model.diff import Diff
from gitsync.model.objects import Origin, Ref, group_kind_of
from gitsync.model.problems import Problem
from gitsync.model.status import ErrorStatus
from tests.diff.helpers import fields
from tests.support import manifests as m

MARKUP = "@octocat <img src=x> [a](b)\n```\n</details>\n````\n/close \x1b[2J\u202e"


def change(before, after, file="all.yaml", **details):
    ref = group_kind_of(after).ref("shop", after["metadata"]["name"])
    in_git = (Desired(ref, after, Origin(file, 1), Policy()),)
    return Finding(ref, "change", before=before, after=after, in_git=in_git, **details)


def diff_with(*findings, **details):
    return report("shop", "a" * 40, "b" * 40, Findings(OriginalNames(), [], set(), list(findings), **details))


def everything_shown(diff):
    lines = [*(line for item in diff.objects for line in object_lines(item)), *summary_lines(diff)]
    return "\n".join([diff.model_dump_json(), as_markdown([diff]), *(line.text for line in lines)])


def test_text_from_git_stands_only_inside_fences():
    diff = diff_with(
        change(m.config_map(MARKUP, key="```"), m.config_map(MARKUP, key=MARKUP, **{MARKUP: ""}), MARKUP),
        Finding(Ref("", MARKUP, "", MARKUP), "prune", MARKUP),
        problems=[Problem(MARKUP, MARKUP, MARKUP)],
        notes=[MARKUP],
    )
    tokens = MarkdownIt().parse(as_markdown([diff]))
    assert ["@octocat" in token.content for token in tokens if token.type == "fence"] == [True, True]
    outside = "".join(token.content for token in tokens if token.type != "fence")
    assert [text for text in ("@", "<img", "/close", "[a]") if text in outside] == []
    assert not {"\x1b", "\u202e"} & set(everything_shown(diff))


def test_a_large_diff_is_bounded_and_its_summary_survives_in_a_comment(monkeypatch):
    monkeypatch.setattr(limits, "MOST_OBJECTS", 100)
    lines = [f"line {number} é" for number in range(12_000)]
    long = change(*(m.config_map("a", conf="\n".join([*lines, end])) for end in ("old", "new")))
    many = [
        change(m.config_map(f"c{n}"), m.config_map(f"c{n}", key=f"{'é' * 50}\n" * 10)) for n in range(120)
    ]
    diff = diff_with(long, *many, Finding(Ref("", "Service", "shop", "last"), "prune"))
    assert (len(diff.objects), diff.omitted, diff.counts) == (100, 22, {"change": 121, "prune": 1})
    assert fields(diff, "ConfigMap/a")["data.conf"][1] == "\n".join(["…", *lines[-3:], "new"])
    assert (diff.objects[1].truncated, diff.objects[1].after) == (True, None)
    for count in (1, 6):
        comment = as_markdown([diff] * count)
        assert 30_000 < len(comment.encode()) < 65_536
        assert comment.count("Pruned:\n  Service/shop/last\n") == comment.count("not shown, to fit") == count


@pytest.mark.parametrize(
    "live",
    [
        m.deployment(env={"DB_PASSWORD": "only-live"}),
        m.annotated(m.deployment(), "kapp.k14s.io/original", '{"value": "only-live"}'),
        m.deployment(env={"URL": "https://user:only-live@example.com"}),
    ],
)
def test_a_live_value_that_looks_like_a_credential_is_masked(live):
    shown = everything_shown(diff_with(change(live, m.deployment(), is_live=True)))
    assert "***" in shown
    assert "only-live" not in shown


def test_an_error_does_not_quote_what_would_be_masked_in_the_live_object():
    live = change(m.config_map(key="only-live"), m.config_map(), is_live=True, may_hold_old_secrets=True)
    problem = Problem('denied: "only-live" may not become "value"', ref=live.ref)
    diff = diff_with(problems=[problem], refused={live.ref: live})
    assert diff.errors[0].message == 'denied: "***" may not become "value"'


def test_an_app_that_does_not_render_cannot_be_compared():
    error = ErrorStatus.of(Problem("invalid YAML"))
    assert verdict(Diff(app="shop", base=None, target=None, errors=[error])) == "cannot be compared"
