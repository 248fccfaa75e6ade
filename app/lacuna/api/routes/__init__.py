"""Routes: a few lines each, between HTTP and the engine."""
