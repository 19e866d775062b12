"""What a sandbox must see so that a command which works in the submitter's shell works there."""
