"""The most that a call to a model could cost, and what its reply says that it did cost."""
