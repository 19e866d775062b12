"""Purrmind's rules: who may write and decide a record, and what goes into a context pack."""
