"""Resolving a user's `GoalSpec`, and their machine's environment, into a `ResolvedSpec`."""
