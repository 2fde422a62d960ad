"""Reads files that are encrypted with SOPS."""
