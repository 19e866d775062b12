"""The commands for work that starts by itself: from a forge, or on a schedule."""
