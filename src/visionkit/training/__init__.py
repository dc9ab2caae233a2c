"""Training: the recipes, the one loop, and checkpoints."""
