"""Renders Helm charts with `helm template`."""
