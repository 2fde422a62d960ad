"""Runs Kustomize on a checked copy of only the files that it needs."""
