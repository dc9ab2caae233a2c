"""Titles and credits arrive as HTML."""

import html
import re


def plain_text(value: object) -> str:
    """The words of a JSON value, which may be HTML, a number or null."""
    return "" if value is None else " ".join(html.unescape(re.sub(r"<[^<>]*>", "", str(value))).split())
