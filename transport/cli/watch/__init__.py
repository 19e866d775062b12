"""The implementation of `purrallel watch`. All of its persistent state is in Furrboard."""
