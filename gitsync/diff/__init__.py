"""Works out what a sync would do, against a cluster or between two commits. Nothing here writes."""
