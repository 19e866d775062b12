"""The board service: the API, the outbox relay and the reconciler."""
