"""The forms that a prediction can take, their calibration, and their tables."""
