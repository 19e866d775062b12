"""Temporal activities, each a thin step between Furrboard and the harness."""
