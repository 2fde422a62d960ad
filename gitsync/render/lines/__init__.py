"""Finds the line where a field of a rendered object is written. It runs only for errors."""
