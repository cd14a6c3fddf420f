"""The variants and the learners that only the studies train."""
