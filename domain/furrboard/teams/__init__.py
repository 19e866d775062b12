"""Rules for a goal with several tasks: its plan, its task graph, and its agents' messages."""
