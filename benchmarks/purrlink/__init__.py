"""Purrlink's benchmarks: `python -m benchmarks.purrlink COMMAND --report FILE`."""
