"""A file for each part of a run's page, with its figures and tables. `standings` has an entry for each task."""
