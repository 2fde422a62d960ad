"""Reads YAML and JSON as kubectl does, and finds the manifests in them."""
