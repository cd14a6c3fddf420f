"""Learners: things that advance to a budget, predict, and save and restore their state."""
