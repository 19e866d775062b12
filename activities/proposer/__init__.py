"""The proposer: it runs an agent in the harness, and submits the work. Start at `steps`."""
