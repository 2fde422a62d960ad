"""Every `gitsync` command line in the docs uses real commands and flags."""

import re
from functools import cache

import pytest
import typer

from gitsync.cli.main import COMMANDS, cli, load_command
from tests.docs.pages import code_blocks, fail_on, for_each_page, inline_code, name_of

PLACEHOLDER = "COMMAND"
# The word gitsync where a shell would run it, and what follows it up to the end of that command.
INVOCATION = re.compile(
    r"""
    (?: ^ | [|&;(] | \s--\s | \s-m\s | run:\s | \b(?:if|until|do|then|exec)\s )
    \s* (?:\w+=\S*\s+)* (?:\S*/bin/)? gitsync [ ]+
    (?P<arguments> (?: (?!\s[|>\#]) [^&;)\n] )+ )
    """,
    re.VERBOSE | re.MULTILINE,
)
QUOTED_OR_SUBSTITUTED = re.compile(r"""'[^'\n]*'|"[^"\n]*"|\$\([^)\n]*\)""")
# Inline code may quote a message that starts with the program's name, such as "gitsync may not read".
MESSAGE = re.compile(rf"gitsync (?!(?:{'|'.join(COMMANDS)}) )[a-z]+ [a-z]+ [a-z]")
FLAG = re.compile(r"(?<![^\s\[|])--?[a-zA-Z][\w-]*")


@cache
def flags_of(name):
    command = load_command(name) if name else typer.main.get_command(cli)
    return {"-h", "--help", *(flag for param in command.params for flag in param.opts + param.secondary_opts)}


def problems_in_shell(text):
    text = re.sub(r"(?m)(^|\s)#.*", "", text.replace("\\\n", " "))
    nested = QUOTED_OR_SUBSTITUTED.findall(text)
    for part in (QUOTED_OR_SUBSTITUTED.sub("VALUE", text), *(part for part in nested if "$(" in part)):
        for arguments in INVOCATION.findall(part):
            name = "" if arguments.startswith("-") else arguments.split()[0]
            if name in ("", *COMMANDS):
                unknown = (flag for flag in FLAG.findall(arguments) if flag not in flags_of(name))
                yield from (f"`gitsync {name}` has no flag {flag}" for flag in unknown)
            elif name != PLACEHOLDER:
                yield f"gitsync has no command {name}"


def shell_texts(page):
    yield from ((line, text) for line, text in inline_code(page) if not MESSAGE.match(text))
    for line, language, text in code_blocks(page):
        if language == "console":  # lines without the prompt are output
            yield line, "\n".join(re.findall(r"(?m)^\$ (.*)", text.replace("\\\n", " ")))
        elif language in ("sh", "bash", "shell", "yaml"):
            yield line, text


@for_each_page
def test_every_command_line_uses_real_commands_and_flags(page):
    checked = ((line, problem) for line, text in shell_texts(page) for problem in problems_in_shell(text))
    fail_on([f"{name_of(page)}:{line}: {problem}" for line, problem in checked])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gitsync stats", ["gitsync has no command stats"]),
        ("gitsync sync \\\n  --force", ["`gitsync sync` has no flag --force"]),
        ("kubectl exec deploy/gitsync -- gitsync status --all", ["`gitsync status` has no flag --all"]),
        ('ID="$(gitsync status --json)"', ["`gitsync status` has no flag --json"]),
        ("gitsync resume APP|--every", ["`gitsync resume` has no flag --every"]),
        ('gitsync wait shop --revision "$(git rev-parse --short HEAD)" | tail -n 1', []),
        ("kubectl delete deployment gitsync --wait", []),
    ],
)
def test_the_check_finds_mistakes_only_in_gitsync_commands(text, expected):
    assert list(problems_in_shell(text)) == expected
