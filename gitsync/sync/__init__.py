"""Reconciles one app, one pass at a time. It starts no threads and sets no timers."""
