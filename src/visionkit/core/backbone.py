"""What a backbone plugin returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from visionkit.transforms import Preset

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class HubWeights:
    """The `model.safetensors` of a repository on the Hugging Face hub.

    Attributes:
        repository: Such as `timm/resnet18.tv_in1k`.
        revision: The commit to download.
        sha256: What the downloaded file must hash to. Unless given, the hub's own statement is checked.
        part: Download only the tensors whose names start with this.
    """

    repository: str
    revision: str = "main"
    sha256: str = ""
    part: str = ""

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A pretrained network that `Trainer(backbone=...)` and `embed` can use by name.

    Attributes:
        name: The name that users type.
        build: Returns a pretrained module that turns the preset's float `N×C×H×W` batch into `N×D` features, or
            into a dict of several such views, the main one first. It takes no arguments, or the path of `weights`
            if there are any. Import torch inside it.
        preset: The size and scaling that the network expects.
        description: One line for `visionkit plugins`.
        weights: A file for visionkit to download, or to find in the folder that the user gives as `weights=`.
        stride: If the module takes pictures of any height and width that are multiples of one number, that number.
    """

    name: str
    build: Callable[..., nn.Module]
    preset: Preset
    description: str = ""
    weights: HubWeights | None = None
    stride: int | None = None
