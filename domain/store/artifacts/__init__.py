"""Files that are kept outside the database, under their digests."""
