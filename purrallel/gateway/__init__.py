"""The only way out of a sandbox: models, allowed hosts and narrow tools, on one Unix socket."""
