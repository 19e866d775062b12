"""The worker process, which runs the workflows and each role's activities."""
