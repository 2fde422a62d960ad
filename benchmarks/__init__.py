"""Measurements on a real API server. docs/reference/performance.md has the current figures."""
