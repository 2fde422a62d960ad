"""Which apps there are: a registry, and one provider for each place that apps come from."""
