"""Rules for a goal as a whole: opening it, choosing its winner, and ending it."""
