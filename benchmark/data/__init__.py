"""Data sets: the built-in ones, users' files, their splits and their encoding."""
