"""A run: the cells of some methods on some data sets, made in a folder."""
