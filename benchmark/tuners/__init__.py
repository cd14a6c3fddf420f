"""Tuners: things that ask for trials and are told their scores."""
