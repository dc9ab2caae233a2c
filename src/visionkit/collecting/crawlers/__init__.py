"""The built-in crawlers, one a file. Every command imports them, so they import little."""
