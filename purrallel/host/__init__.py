"""This machine: Purrallel's home, settings, programs, processes, signing keys and network."""
