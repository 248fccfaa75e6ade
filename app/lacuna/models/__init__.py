"""Models as arrays: no SQL, HTTP or Celery."""
