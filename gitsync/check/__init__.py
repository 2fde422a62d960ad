"""Validates a commit with no cluster and no keys."""
