"""Compares this checkout's numbers with those of another commit. Run it as `python -m tests.net`."""
