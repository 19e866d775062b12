"""Purrlink: the message service. It carries context, and never authority. Start at `node.py`."""
