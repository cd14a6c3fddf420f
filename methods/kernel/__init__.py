"""Trains one residual MLP, and predicts with it, in code that Numba compiles. It knows no method."""
