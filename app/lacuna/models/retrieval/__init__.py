"""Finding the rows with the largest inner product."""
