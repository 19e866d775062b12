"""Temporal workflows: order, waiting and retries, and no rules.

A workflow keeps nothing that the board lacks, so one that is started again resumes from the board.
"""
