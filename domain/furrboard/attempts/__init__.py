"""Rules for one attempt: its lease, its money, its candidate, and that candidate's reviews."""
