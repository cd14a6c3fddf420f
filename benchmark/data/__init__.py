"""Data sets: the built-in ones and their downloads, their splits, their encoding, and shifts of their images."""
