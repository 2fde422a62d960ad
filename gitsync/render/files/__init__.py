"""Finds and reads an app's files in a commit."""
