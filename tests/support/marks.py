"""Marks one parametrized case to run only in `make test-all`."""

import pytest


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)
