"""What a backbone plugin returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from visionkit.transforms import Preset

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A pretrained network that `Trainer(backbone=...)` and `embed` can use by name.

    Attributes:
        name: The name that users type.
        build: Called with no arguments. Returns a pretrained module that turns the preset's float `N×C×H×W` batch
            into `N×D` features. Import torch inside it.
        preset: The size and scaling that the network was trained with.
        description: One line for `visionkit plugins`.
    """

    name: str
    build: Callable[..., nn.Module]
    preset: Preset
    description: str = ""
