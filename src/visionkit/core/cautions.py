"""Reasons to doubt a score or a batch of answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal["overlap", "repeated-scenes", "shift", "rare-class", "too-few", "not-learning"]


@dataclass(frozen=True)
class Caution:
    """A reason to doubt a score or a batch of answers.

    Attributes:
        kind: `"overlap"`, `"repeated-scenes"`, `"shift"`, `"rare-class"`, `"too-few"` or `"not-learning"`.
        message: What was found, and what to do about it.
    """

    kind: Kind
    message: str

    def __str__(self) -> str:
        return self.message


def as_text(cautions: Iterable[Caution]) -> str:
    return " ".join(caution.message for caution in cautions)
