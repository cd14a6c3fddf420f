"""Compares this checkout's numbers with those of a released commit. Run it as `python -m tests.net`."""
