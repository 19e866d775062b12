"""The promoter: it delivers the chosen candidate, and carries out effects. Start at `steps`."""
