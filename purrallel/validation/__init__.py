"""Validating a candidate against its base. It needs neither Temporal nor a database."""
