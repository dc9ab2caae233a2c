"""Plugin discovery and the registry."""
