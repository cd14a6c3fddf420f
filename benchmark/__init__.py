"""Fairly tuned benchmarks for networks that choose their own depth and regularisation."""
