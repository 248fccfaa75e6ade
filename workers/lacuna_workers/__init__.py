"""Jobs: load, train, check, publish."""
