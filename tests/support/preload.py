"""Imported once by the fork server, so that no forked command spends time on imports."""

import gc
import pkgutil
from importlib import import_module

_LOADED_ON_USE = (
    "pytest",  # multiprocessing imports the parent's main module again in every child
    "tests.support.forked",
    "git",
    "pydantic.v1",
    "apscheduler.triggers.date",
    "apscheduler.triggers.interval",
    "kubernetes.client.api_client",
)

for _name in _LOADED_ON_USE:
    import_module(_name)
for _module in pkgutil.walk_packages(import_module("gitsync").__path__, "gitsync."):
    if not _module.name.endswith("__main__") and not _module.name.startswith("gitsync.sandbox."):
        import_module(_module.name)
gc.freeze()  # or each child's collector would touch, and so copy, all of this memory
