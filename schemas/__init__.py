"""Generates the Kubernetes schemas that `gitsync check` uses."""
