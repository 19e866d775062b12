"""Furrboard, the authority over work: functions from a record and a command to a decision."""
