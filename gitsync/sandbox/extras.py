"""Checks for the libraries that only the `sandbox` extra installs."""

from importlib.util import find_spec

from gitsync.model.problems import Failure, Problem


def require_extra(module: str, *, distribution: str) -> None:
    if find_spec(module) is None:
        fix = "install gitsync with its sandbox extra: in a checkout, pip install '.[sandbox]'"
        raise Failure(Problem(f"the sandbox needs {distribution}, which is not installed", fix))
