"""The interfaces to Purrallel: the command line, HTTP API, console, Purrlink, MCP and A2A."""
