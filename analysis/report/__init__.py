"""The pages of a run and of a model, with their figures and tables."""
