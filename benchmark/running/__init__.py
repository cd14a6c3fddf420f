"""A run: its plan, its progress, the scoring of its cells and its report."""
