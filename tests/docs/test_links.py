"""Every link in the docs leads somewhere, and every page can be found."""

import re
import subprocess
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import DOCS, ROOT, anchors, fail_on, for_each_page, links, name_of

# A path inside another folder, such as web/docs/README.md, is not one of our pages.
PAGE_PATH = re.compile(r"(?<![\w/.-])(docs/[\w/-]+\.md)(?:#([\w-]+))?")


def relative_links(page):
    """Yields the line, the file and the anchor of each link that stays in the repository."""
    for line, target in links(page):
        url = urlsplit(target)
        if not (url.scheme or url.netloc):
            yield line, (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def problem_with(file, anchor):
    if not file.is_relative_to(ROOT):
        return f"{file} is outside the repository"
    if not file.exists():
        return f"{name_of(file)} does not exist"
    if anchor and file.suffix == ".md" and anchor not in anchors(file):
        return f"{name_of(file)} has no heading #{anchor}"
    return None


@for_each_page
def test_every_relative_link_and_anchor_resolves(page):
    checked = ((line, problem_with(file, anchor)) for line, file, anchor in relative_links(page))
    fail_on([f"{name_of(page)}:{line}: {problem}" for line, problem in checked if problem])


def test_every_page_is_in_the_index():
    index = DOCS / "README.md"
    listed = {index, *(file for _, file, _ in relative_links(index))}
    fail_on([f"{name_of(page)} is not in the index" for page in sorted(set(DOCS.rglob("*.md")) - listed)])


def test_every_page_that_another_file_names_exists():
    if not (ROOT / ".git").exists():
        pytest.skip("the list of files comes from Git, and this is not a clone")
    search = ["git", "grep", "-I", "--untracked", "--line-number", "--fixed-strings", "docs/"]
    problems = []
    for match in subprocess.check_output(search, cwd=ROOT, text=True).splitlines():
        file, line, text = match.split(":", 2)
        checked = (problem_with(ROOT / path, anchor) for path, anchor in PAGE_PATH.findall(text))
        problems += [f"{file}:{line}: {problem}" for problem in checked if problem]
    fail_on(problems)
