"""The embedded stack as a command sees it: its home, its settings, starting and stopping it."""
