"""The one builder of plain convolutional networks. Describing one needs no torch."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from visionkit.core.architecture import InputShape
from visionkit.shapes import Conv, Layer, flattened_size, layer_names, output_shape

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class CutNormal:
    """Weights from a normal distribution that is cut at `±limit`, and constant biases."""

    deviation: float
    limit: float
    bias: float


@dataclass(frozen=True, kw_only=True)
class Shrink:
    """`layers`, repeated after the others until neither side of the map is over `largest_side`."""

    layers: tuple[Layer, ...]
    largest_side: int


@dataclass(frozen=True, kw_only=True)
class ConvNet:
    """Convolutions with ReLU and max-pools, then dense layers.

    Attributes:
        layers: The convolutions and pools, in order.
        dense: The widths of the hidden dense layers.
        dropout: The share dropped before the output layer.
        batch_norm: Whether batch norm follows each convolution, in place of its bias.
        initial: How weights start, if not as torch starts them.
        shrink: Further layers for large inputs.
    """

    layers: tuple[Layer, ...]
    dense: tuple[int, ...] = ()
    dropout: float = 0.0
    batch_norm: bool = False
    initial: CutNormal | None = None
    shrink: Shrink | None = None

    def layers_for(self, input_shape: InputShape) -> tuple[Layer, ...]:
        layers = self.layers
        while self.shrink and max(output_shape(input_shape, layers)[1:]) > self.shrink.largest_side:
            layers += self.shrink.layers
        return layers

    def build(self, num_classes: int, input_shape: InputShape) -> nn.Sequential:
        """A flat `Sequential` that gives logits; its last module, `output`, is the dense output layer."""
        from torch import nn

        layers = self.layers_for(input_shape)
        width = flattened_size(input_shape, layers)
        modules = self._convolutions(layers, input_shape[0])
        modules["flatten"] = nn.Flatten()
        for number, hidden in enumerate(self.dense, 1):
            modules[f"dense{number}"] = nn.Linear(width, hidden)
            modules[f"dense{number}_relu"] = nn.ReLU()
            width = hidden
        if self.dropout:
            modules["dropout"] = nn.Dropout(self.dropout)
        modules["output"] = nn.Linear(width, num_classes)
        for module in modules.values():
            if (initial := self.initial) and isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.trunc_normal_(module.weight, std=initial.deviation, a=-initial.limit, b=initial.limit)
                if module.bias is not None:
                    nn.init.constant_(module.bias, initial.bias)
        return nn.Sequential(modules)

    def _convolutions(self, layers: tuple[Layer, ...], channels: int) -> OrderedDict[str, nn.Module]:
        from torch import nn

        modules: OrderedDict[str, nn.Module] = OrderedDict()
        waiting: dict[str, nn.Module] = {}
        for name, layer in zip(layer_names(layers), layers, strict=True):
            settings = vars(layer).copy()  # named as torch names them
            if isinstance(layer, Conv):
                modules.update(waiting)
                modules[name] = nn.Conv2d(channels, settings.pop("channels"), bias=not self.batch_norm, **settings)
                channels = layer.channels
                # These wait until after a pool, which leaves them a quarter of the work.
                waiting = {f"{name}_norm": nn.BatchNorm2d(channels)} if self.batch_norm else {}
                waiting[f"{name}_relu"] = nn.ReLU()
            else:
                modules[name] = nn.MaxPool2d(**settings)
        modules.update(waiting)
        return modules
