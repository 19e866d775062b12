"""Furrboard in Postgres. Only the board service may import this."""
