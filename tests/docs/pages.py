"""Reads the Markdown pages: their code blocks, inline code, links and headings."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *(ROOT / "deploy").rglob("*.md")])


def name_of(file):
    return file.relative_to(ROOT).as_posix()


for_each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def fail_on(problems):
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


class Block(NamedTuple):
    line: int
    language: str
    text: str


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline_tokens(page):
    """Yields each token inside a paragraph, heading or table cell, with the line where that starts."""
    for token in _tokens(page):
        for child in token.children or ():
            yield token.map[0] + 1, child


def code_blocks(page):
    fences = (token for token in _tokens(page) if token.type == "fence")
    return [Block(token.map[0] + 1, token.info.strip(), token.content) for token in fences]


def inline_code(page):
    return [(line, token.content) for line, token in _inline_tokens(page) if token.type == "code_inline"]


def links(page):
    """Returns the line and the target of each link and image."""
    targets = ((line, token.attrGet("href") or token.attrGet("src")) for line, token in _inline_tokens(page))
    return [(line, target) for line, target in targets if target]


def anchors(page):
    """Returns the anchor of each heading, by GitHub's rules."""
    tokens, seen, found = _tokens(page), Counter(), set()
    for opening, content in pairwise(tokens):
        if opening.type == "heading_open":
            title = "".join(child.content for child in content.children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return found
