"""Server-side apply of one object: merge rules, dry run, drift, adoption and preserved fields."""
