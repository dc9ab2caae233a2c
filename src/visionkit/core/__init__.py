"""What every layer speaks of: samples, tasks, and the records that plugins return."""
