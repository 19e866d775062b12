"""The receipts and the hash-chained audit log."""
