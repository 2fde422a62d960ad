"""Gives mounted ConfigMaps and Secrets immutable copies with a hash in their names."""
