"""The daemon: wiring, one worker for each app, pollers, sharding, and the service behind the API."""
