"""What an architecture plugin returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from visionkit.transforms import Preset

if TYPE_CHECKING:
    from torch import nn

InputShape = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A network that `create_model` and `Trainer(model=...)` can build by name.

    Attributes:
        name: The name that users type, and that is saved with the model.
        build: Called as `build(num_classes, (channels, height, width))`. Returns a module that turns a
            float `N×C×H×W` batch into `N×num_classes` logits. Import torch inside it.
        input_shape: The `(channels, height, width)` used when the user names none.
        description: One line for `visionkit models`.
        build_pretrained: Like `build`, but with pretrained weights and a new last layer. `Trainer` then uses
            this one, unless `weights=None`.
        preset: The scaling and resizing that the network expects. Unless given, squashed and from 0 to 1.
    """

    name: str
    build: Callable[[int, InputShape], nn.Module]
    input_shape: InputShape = (3, 64, 64)
    description: str = ""
    build_pretrained: Callable[[int, InputShape], nn.Module] | None = None
    preset: Preset | None = None
