"""The providers' keys and endpoints, from the user's shell and the agents' own settings."""
