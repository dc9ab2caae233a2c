"""From arrays of features to scores."""
