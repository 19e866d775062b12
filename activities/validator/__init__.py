"""The validator: it runs a goal's checks, and signs what it saw. Start at `steps`."""
