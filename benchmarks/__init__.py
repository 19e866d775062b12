"""Measurements of a real stack. Run each from the checkout, as `python -m benchmarks.NAME`."""
