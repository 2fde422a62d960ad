"""Validated settings, from flags or from a config file."""

from gitsync.config.app import AppSpec, dns_label
from gitsync.config.settings import Settings

__all__ = ["AppSpec", "Settings", "dns_label"]
