"""The records that plugins return."""
