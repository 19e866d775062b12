"""Runs many goals on a cluster under every fault that it should survive, then checks the result."""
