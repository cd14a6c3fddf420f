"""Measured results, and in `scripts` the programs that belong to them."""
