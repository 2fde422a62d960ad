"""One API server: client, discovery, watches and delete guards. The only importer of `kubernetes`."""
