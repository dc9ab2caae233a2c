"""The ways to make a classifier."""
