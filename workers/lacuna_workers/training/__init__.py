"""Training: arrays and a config in, an artifact out."""
