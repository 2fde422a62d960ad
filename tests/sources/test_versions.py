import pytest

from gitsync.sources.refs import Range
from tests.sources.helpers import problem_of

TAGS = ["v0.3.1", "v0.4.0", "1.2.0", "v1.4.2", "v1.4.10", "1.10.0", "v1.11.0-rc.1", "v2.0.0-rc.2"]
TAGS += ["v2.0.0-rc.10", "v3.0.0+build.5", "v9", "v9.1", "latest", "chart-9.0.0"]


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        (">=1.2 <2", "1.10.0"),
        (">=1.2, <2", "1.10.0"),
        (">=1.2.0,<2.0.0", "1.10.0"),
        (" >= v1.2 , < v1.10 ", "v1.4.10"),
        ("~1.4", "v1.4.10"),
        ("~> 1.4.0", "v1.4.10"),
        ("^1", "1.10.0"),
        ("^0.3", "v0.3.1"),
        ("1.x", "1.10.0"),
        ("v1.4.*", "v1.4.10"),
        ("1.4", "v1.4.10"),
        ("=1.4.2", "v1.4.2"),
        ("1.2 - 1.4", "v1.4.10"),
        ("0.x || ~1.2", "1.2.0"),
        ("^1, != 1.10.0", "v1.4.10"),
        ("*", "v3.0.0+build.5"),
        ("3.0.0", "v3.0.0+build.5"),
        (">=2.0.0-rc.1 <3", "v2.0.0-rc.10"),
        ("^2.0.0-0", "v2.0.0-rc.10"),
        ("~1.11.0-rc.1", "v1.11.0-rc.1"),
        ("2.0.0-rc.2", "v2.0.0-rc.2"),
        (">=1.0.0-0 <3", "1.10.0"),
    ],
)
def test_range_means_its_highest_tag(text, tag):
    assert Range(f"semver:{text}").highest(TAGS, "url") == tag


def test_same_version_twice_is_settled_whatever_the_order():
    tags = ["1.0.0", "v1.0.0"]
    assert Range("semver:*").highest(tags, "url") == Range("semver:*").highest(tags[::-1], "url") == "v1.0.0"


@pytest.mark.parametrize("text", ["", "newest", ">=", "1.2.3.4", "1 -", "a - b", "1 - 2 - 3", "1 ||", "!="])
def test_malformed_range_is_refused(text):
    assert "not a valid version range" in problem_of(Range, f"semver:{text}").message


def test_range_without_a_tag_names_the_highest():
    problem = problem_of(Range("semver:2.x").highest, TAGS, "url")
    assert problem.message == "url has no tag in the range '2.x'"
    assert "v3.0.0+build.5, v2.0.0-rc.10" in problem.fix


def test_range_follows_new_tags_and_no_branch(origin, repository):
    origin.commit({})
    origin.git("branch", "v1.9.0")
    assert "v1.2.3" in problem_of(repository.resolve, "semver:^1").fix
    for tag in ("v1.0.0", "1.1.0"):
        sha = origin.commit({"a": tag})
        origin.git("tag", "-a", "-m", tag, tag)
        assert repository.resolve("semver:^1") == sha
