"""Rules without I/O, and the Postgres store that applies them."""
