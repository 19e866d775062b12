"""Purrallel as a set of tools for an assistant, over MCP."""
