"""The commands that administer a stack: its services, accounts, limits and data."""
