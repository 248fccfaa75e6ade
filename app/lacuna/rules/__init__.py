"""A shop's own rules: expressions on its items' attributes, and saved scenarios."""
