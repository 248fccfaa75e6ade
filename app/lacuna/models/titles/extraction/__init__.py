"""Titles made of a description's own phrases: `passage` → `features` → `tagger` → `composition`."""
