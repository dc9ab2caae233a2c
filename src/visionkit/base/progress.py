"""Progress bars and one-line messages, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn

from tqdm import tqdm

from visionkit.base.text import printable

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly(enabled: bool = True) -> Iterator[None]:
    """Hide bars and messages inside the block."""
    token = _quiet.set(enabled or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def say(message: str) -> None:
    if not _quiet.get():
        tqdm.write(printable(message), file=sys.stderr)


def progress_bar(description: str, total: int | None, unit: str = "pictures") -> "tqdm[NoReturn]":
    """A bar with the time left, shown in a terminal or a notebook and never in a log."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        desc=printable(description),
        total=total,
        unit=f" {unit}",
        leave=False,
        delay=0.5,
        disable=_quiet.get() or not watched,
    )
