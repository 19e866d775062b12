"""The `purrallel` command. Start at `main.py`, whose table lists every command."""
