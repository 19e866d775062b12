"""The processes: the board service, the role workers, and the embedded stack that runs them."""
