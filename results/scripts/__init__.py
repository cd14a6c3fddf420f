"""The programs that make some of the results, and that write them into the docs."""
