"""Find what is wrong with a dataset, and let its owner decide what to do about it."""
