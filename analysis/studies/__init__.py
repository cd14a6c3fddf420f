"""The figures and pages of the studies, drawn from their tidy tables."""
