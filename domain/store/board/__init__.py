"""Applying a command in one transaction, and the tables that commands change. Start at `board`."""
