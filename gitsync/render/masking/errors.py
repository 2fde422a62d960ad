"""Masks the errors of Helm and Kustomize, which quote their input in many different forms."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from gitsync.model.problems import Problem
from gitsync.model.redact import MASK, Redactor
from gitsync.render.errors import BuildError, one_line, without_quoted_input
from gitsync.render.masking.comparison import Decoys, UnencryptedWords, words_in
from gitsync.render.state import RenderState

# A shorter secret, or a plain word, may be part of the text by which a quotation is found.
_SHORTEST_MASKED_FIRST = 6
_POSITION = re.compile(r"(?<=\.yaml|\.json|.\.tpl|.\.yml|.\.txt)(:\d+)+")
# Enough to read an error that only the real values cause.
_WORDS_OF_TOOLS = frozenset(
    words_in(
        "a allowed an and are argument at be but calling can cannot chart character code context converting"
        " could decode decoding did do does don't error evaluate evaluating executing execution expected"
        " failed field find following for found from function got has illegal in index input interface into"
        " invalid is json key line list map mapping match meet missing must nil no not number object of on"
        " one out parse parsing patch path pattern pointer range resource s schema sequence should slice"
        " specifications start string template that the this to token type unable unexpected unknown"
        " unmarshal unmarshaling valid value values want while with wrong yaml"
    )
)


def masked_error(state: RenderState, error: BuildError, decoys: Decoys) -> Problem:
    decrypted, cause = state.sops.secrets, error.cause
    if decrypted or state.secret_inputs:
        other = _masked(decoys.cause, decoys.secrets, state.names)
        # What the tool also prints without knowing the decrypted values does not come from them.
        public = Redactor.of(decrypted).found_in(other) | state.names
        state.sops.keep_readable(public)
        cause = _masked(cause, decrypted | state.secret_inputs, public)
        if decrypted:
            cause = _without_unexplained(cause, set(other.split()), UnencryptedWords(state))
    return replace(error.problem, message=f"{error.problem.message}: {one_line(cause)}")


def _masked(cause: str, secrets: Collection[str], public: Collection[str]) -> str:
    """Masks secrets and quoted input. Secrets with punctuation go first, as a quotation could split them."""
    with_punctuation = Redactor.of((secret for secret in secrets if not secret.isalnum()), public)
    cause = with_punctuation.mask(cause, shortest=_SHORTEST_MASKED_FIRST)
    return Redactor.of(secrets, public).mask(without_quoted_input(cause), shortest=1)


def _without_unexplained(cause: str, with_decoys: Collection[str], words: UnencryptedWords) -> str:
    def judge(token: re.Match[str]) -> str:
        text = _POSITION.sub("", token[0])
        is_safe = token[0] in with_decoys or _WORDS_OF_TOOLS.issuperset(words_in(text)) or words.explain(text)
        return token[0] if is_safe else MASK

    return re.sub(r"\S+", judge, cause)
