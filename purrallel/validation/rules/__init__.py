"""The verdict rules: pure functions from the results of runs to a verdict."""
