"""The work queue, cancellation and the subprocess runner. The only importer of APScheduler."""
