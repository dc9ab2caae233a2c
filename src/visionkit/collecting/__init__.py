"""From keywords to class folders."""
