"""An app's status: built from its state, written to its record, and read back by other processes."""
