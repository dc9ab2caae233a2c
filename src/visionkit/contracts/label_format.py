"""What a label format plugin returns."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LabelFormat:
    name: str
    description: str = ""
