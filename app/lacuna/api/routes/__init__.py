"""Routes: a few lines each, between HTTP and `serving` or `store`."""
