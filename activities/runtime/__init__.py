"""What every role's steps use: a held lease, an agent's session, and output to the board."""
