"""Folders of runs and studies, gathered for `analysis` to report on."""
