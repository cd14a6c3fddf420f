"""The shared backbones, and one file per method.

Batched tensors keep their axes in one order: `networks, rows, draws, units`. Gates lack the rows axis.
"""
