"""Scores of a classifier, the record of its training, and the report on both."""
