"""Short processes that use the harness for the command line, which may not import it."""
