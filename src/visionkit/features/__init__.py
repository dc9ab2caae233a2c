"""Frozen pretrained features, and the head that is solved on them. Nothing here imports torch."""
