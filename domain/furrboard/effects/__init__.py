"""Rules for the ledger of changes outside Purrallel."""
