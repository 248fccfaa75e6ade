"""Whether it works: what was served, what it led to, and which variant is better."""
