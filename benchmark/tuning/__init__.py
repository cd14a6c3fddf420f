"""The protocol for one block of cells: search, final model, test prediction."""
