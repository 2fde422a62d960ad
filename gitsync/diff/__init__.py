"""What a sync would do: against a cluster, or between two commits. Nothing here writes."""

from gitsync.diff.against_cluster import diff_cluster
from gitsync.diff.between_commits import diff_commits

__all__ = ["diff_cluster", "diff_commits"]
