"""Terminal output: `terminal` prints safely, `progress` follows a running goal, `report` summarizes
one, `lines` has what those two share, and `help` lays out `--help`."""
