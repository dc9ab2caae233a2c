"""What a crawler plugin returns."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Crawler:
    name: str
    description: str = ""
