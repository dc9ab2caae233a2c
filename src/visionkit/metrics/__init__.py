"""Scores of a classifier, and the record of its training. NumPy only."""
