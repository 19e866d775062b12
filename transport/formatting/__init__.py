"""Wording that the command line, the console, MCP and A2A share. It returns plain text."""
