"""Purrallel as an agent that other frameworks can hand work to, over A2A."""
