"""A goal as it is written, resolved and scheduled."""
