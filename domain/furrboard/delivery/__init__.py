"""Rules for delivering the chosen candidate: permission, the merge queue and acceptance."""
