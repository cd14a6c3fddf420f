"""Predictive mixtures, metrics, statistics, figures and the report. Takes arrays and data frames only."""
