"""Carrying effects out, one file for each kind of destination, and observing them."""
