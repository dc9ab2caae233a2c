"""Self-contained HTML: the report, and what notebooks show."""
