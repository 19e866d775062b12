"""Analyses of a candidate's source and tests."""
