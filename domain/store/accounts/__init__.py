"""Who may use the board: accounts, tokens, console sessions and keys."""
