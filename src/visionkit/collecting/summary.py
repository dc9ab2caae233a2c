"""What a run kept, and why the rest was left out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from visionkit.base.text import counted

FAKE_IP = "a stand-in address from a VPN"


class Reason(StrEnum):
    KNOWN = "collected before"
    COPY = "copy"
    LICENCE = "other or unknown licence"
    BAD_ADDRESS = "not an http(s) address"
    PRIVATE = "private address"
    REFUSED = "refused by its host"
    MISSING = "missing"
    FAILED = "download failed"
    SLOW = "too slow"
    TOO_LARGE = "too large"
    UNREADABLE = "not a whole picture"


class LeftOutError(Exception):
    """One address gave nothing to keep."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(detail or reason)
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """A candidate that was not kept: its address, the kind of reason, and the particulars."""

    url: str
    reason: Reason
    detail: str


@dataclass(frozen=True, kw_only=True)
class CollectedClass:
    """One class after a run.

    Attributes:
        added: The pictures that this run kept.
        total: The pictures now in its folder.
        wanted: The count asked for, or None for a whole list.
        left_out: The candidates that were not kept.
    """

    added: int
    total: int
    wanted: int | None
    left_out: tuple[LeftOut, ...]

    @property
    def reasons(self) -> Counter[str]:
        """How many were left out for each reason."""
        return Counter(str(each.reason) for each in self.left_out)

    def __str__(self) -> str:
        line = f"{counted(self.total, 'picture')} ({self.added:,} new)"
        if self.wanted is not None and self.total < self.wanted:
            line += f" of {self.wanted:,} wanted"
        if self.left_out:
            line += "; left out: " + ", ".join(f"{count:,} {why}" for why, count in self.reasons.most_common())
        return line


@dataclass(frozen=True, kw_only=True)
class Collected:
    """The result of `collect`. Printing it gives a line per class.

    Attributes:
        folder: The dataset, for `open_dataset`.
        classes: Each class, by the name of its folder.
    """

    folder: Path
    classes: Mapping[str, CollectedClass]

    @property
    def added(self) -> int:
        """The pictures that this run kept."""
        return sum(each.added for each in self.classes.values())

    def __str__(self) -> str:
        lines = [f"{name}: {each}" for name, each in self.classes.items()]
        private = [left for each in self.classes.values() for left in each.left_out if left.reason == Reason.PRIVATE]
        if any(FAKE_IP in left.detail for left in private):
            lines.append(
                "A VPN or proxy in fake-IP mode hides the hosts' real addresses. "
                "Turn that mode off, or pass --allow-private (allow_private=True)."
            )
        elif private:
            lines.append("To download from your own network, pass --allow-private (allow_private=True).")
        return "\n".join(lines)
