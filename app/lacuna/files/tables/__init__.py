"""Tables to impute: read with their blanks marked, and written back with nothing else changed."""
