"""Users' text in messages, terminals and spreadsheets."""

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Signs alone, or a sign and a number with its unit or suffix (-1, -1.jpg), call nothing.
_HARMLESS = re.compile(r"[-+=@]+|[-+]\d[\w.]*")
# With no brackets, quotes, | or !, a formula can call nothing. With a word that is no cell or number, it has no value.
_PLAIN_NAME = re.compile(r"[-+@](?=.*\b(?![A-Za-z]{0,3}\d+\b)\w)[\w ./-]+")


def printable(text: str) -> str:
    """Spell out control characters, so that a name can't drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    if cell.lstrip().startswith(("=", "+", "-", "@")) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def submission_text(cell: str) -> str:
    """The same, but a name such as -Xk3a.jpg stays: a judging script must match it, and it can't run."""
    return cell if _PLAIN_NAME.fullmatch(cell) else spreadsheet_text(cell)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that suggests near names; empty if none is near."""
    near = difflib.get_close_matches(name, list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def some_of(names: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + rest


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
