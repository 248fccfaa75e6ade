"""Search by id, by words and by meaning."""
