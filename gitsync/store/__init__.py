"""gitsync's own records, Leases and write fence, on the home cluster."""
