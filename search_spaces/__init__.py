"""ConfigSpace spaces: the settings that all methods share, and each method's own."""
