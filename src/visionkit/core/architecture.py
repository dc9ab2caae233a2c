"""What an architecture plugin returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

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
    """

    name: str
    build: Callable[[int, InputShape], nn.Module]
    input_shape: InputShape = (3, 64, 64)
    description: str = ""
