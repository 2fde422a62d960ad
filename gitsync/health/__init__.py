"""Decides how healthy an object is, from the object and its Pods. No I/O. The rules are in `rules`."""
