"""Frozen pretrained networks, which turn pictures into features."""
