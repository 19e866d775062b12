"""The embedded stack: Postgres, Temporal, the board, Purrlink and a worker, under a supervisor."""
