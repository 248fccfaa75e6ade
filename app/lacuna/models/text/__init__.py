"""From text to tokens and embeddings, without torch."""
