"""Core and the other clients of the board, submission, and control of the embedded stack."""
