"""A client for Lacuna, with the request and answer types that the server uses too."""
