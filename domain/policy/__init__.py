"""What counts as a pass, and who has to agree before it is delivered."""
