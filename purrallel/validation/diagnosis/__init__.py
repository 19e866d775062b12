"""Telling a failure that the sandbox's environment causes from one that the code causes."""
