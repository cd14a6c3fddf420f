"""The protocol for one cell, which is one method on one split: search, final model, score."""
