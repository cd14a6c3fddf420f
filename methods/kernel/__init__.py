"""A cohort of MLPs and its optimiser in C, for CPUs. The PyTorch code is the reference for what they compute."""
