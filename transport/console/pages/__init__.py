"""The console's routes, one module for each section. `purrallel.transport.console.app` lists
them."""
