"""Furrboard over HTTP. Core is its client."""
