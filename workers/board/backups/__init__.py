"""Backing up a board and restoring it. An embedded stack and a cluster share one format."""
