"""Reconciles one app, one pass at a time. It has no background threads and no timers."""
