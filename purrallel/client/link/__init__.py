"""The client of Purrlink."""
