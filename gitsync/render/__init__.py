"""Renders an app's files into manifests, each with the file and line that it came from."""
