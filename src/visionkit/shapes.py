"""The arithmetic of layer and picture sizes, without torch.

A size is `(height, width)` and a shape is `(channels, height, width)`. One number stands for both sides.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Literal, overload

from visionkit.errors import SettingsError

__all__ = [
    "Conv",
    "Pool",
    "center_crop_box",
    "conv_output_size",
    "flattened_size",
    "layer_names",
    "output_shape",
    "pool_output_size",
    "receptive_field",
    "resize_size",
    "size_within",
    "smallest_input",
]

Size = tuple[int, int]
Shape = tuple[int, int, int]
Sides = int | Size
NamedPadding = Literal["same", "valid"]


@dataclass(frozen=True, kw_only=True)
class Conv:
    """A convolution with `channels` outputs, in the terms of `torch.nn.Conv2d`.

    `padding="same"` with a stride, which torch refuses, gives the size over the stride, rounded up.
    """

    channels: int
    kernel_size: Sides
    stride: Sides = 1
    padding: Sides | NamedPadding = 0
    dilation: Sides = 1

    def __post_init__(self) -> None:
        _pair("channels", self.channels)
        _windows(self)


@dataclass(frozen=True, kw_only=True)
class Pool:
    """A pool, in the terms of `torch.nn.MaxPool2d`. The stride defaults to the kernel's size."""

    kernel_size: Sides = 2
    stride: Sides | None = None
    padding: Sides | NamedPadding = 0
    dilation: Sides = 1
    ceil_mode: bool = False

    def __post_init__(self) -> None:
        _windows(self)


Layer = Conv | Pool


@overload
def conv_output_size(
    size: int, *, kernel_size: int, stride: int = 1, padding: int | NamedPadding = 0, dilation: int = 1
) -> int: ...
@overload
def conv_output_size(
    size: Size, *, kernel_size: Sides, stride: Sides = 1, padding: Sides | NamedPadding = 0, dilation: Sides = 1
) -> Size: ...
def conv_output_size(
    size: Sides, *, kernel_size: Sides, stride: Sides = 1, padding: Sides | NamedPadding = 0, dilation: Sides = 1
) -> Sides:
    """The size after a convolution: one number if every argument is one, else `(height, width)`."""
    layer = Conv(channels=1, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    return _size_after(size, layer)


@overload
def pool_output_size(
    size: int,
    *,
    kernel_size: int,
    stride: int | None = None,
    padding: int | NamedPadding = 0,
    dilation: int = 1,
    ceil_mode: bool = False,
) -> int: ...
@overload
def pool_output_size(
    size: Size,
    *,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Sides | NamedPadding = 0,
    dilation: Sides = 1,
    ceil_mode: bool = False,
) -> Size: ...
def pool_output_size(
    size: Sides,
    *,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Sides | NamedPadding = 0,
    dilation: Sides = 1,
    ceil_mode: bool = False,
) -> Sides:
    """The size after a pool: one number if every argument is one, else `(height, width)`."""
    layer = Pool(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
    return _size_after(size, layer)


def output_shape(input_shape: Shape, layers: Sequence[Layer]) -> Shape:
    """The shape after a stack of layers.

    Raises:
        SettingsError: The input is too small. The message names the layer and the smallest input.
    """
    if len(input_shape) != 3 or min(input_shape) < 1:
        raise SettingsError(f"input_shape must be (channels, height, width), each 1 or more, not {input_shape}.")
    channels, height, width = input_shape
    for position, layer in enumerate(layers):
        down, across = _windows(layer)
        if down.output(height) < 1 or across.output(width) < 1:
            raise SettingsError(
                f"An input of {_written(input_shape[1:])} is too small: {layer_names(layers)[position]} gets "
                f"{height}×{width} and needs {_written(smallest_input([layer]))}. "
                f"Use an input of at least {_written(smallest_input(layers))} (height×width)."
            )
        height, width = down.output(height), across.output(width)
        if isinstance(layer, Conv):
            channels = layer.channels
    return channels, height, width


def flattened_size(input_shape: Shape, layers: Sequence[Layer]) -> int:
    """The number of values that a stack hands to the first dense layer."""
    return prod(output_shape(input_shape, layers))


def smallest_input(layers: Sequence[Layer]) -> Size:
    """The smallest size that a stack accepts."""
    height = width = 1
    for down, across in map(_windows, reversed(layers)):
        height, width = down.least_input(height), across.least_input(width)
    return height, width


def receptive_field(layers: Sequence[Layer]) -> Size:
    """The size of the patch of input that one output value of a stack depends on."""
    height = width = 1
    for down, across in map(_windows, reversed(layers)):
        height, width = down.reach(height), across.reach(width)
    return height, width


def layer_names(layers: Sequence[Layer]) -> list[str]:
    """`conv1`, `pool1`, `conv2`, …: what errors and the built-in networks call the layers."""
    kinds = [type(layer).__name__.lower() for layer in layers]
    return [f"{kind}{kinds[: position + 1].count(kind)}" for position, kind in enumerate(kinds)]


def resize_size(size: Sides, *, short_side: int) -> Size:
    """The size with its short side at `short_side`, as torchvision's `Resize(short_side)` gives it."""
    height, width = _pair("size", size)
    _pair("short_side", short_side)
    short = min(height, width)
    return height * short_side // short, width * short_side // short


def size_within(size: Sides, *, long_side: int) -> Size:
    """The size, shrunk in proportion if a side is over `long_side`. No side falls below 1."""
    height, width = _pair("size", size)
    _pair("long_side", long_side)
    scale = min(1, long_side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def center_crop_box(size: Sides, *, crop: Sides) -> tuple[int, int, int, int]:
    """`(top, left, height, width)` of torchvision's `CenterCrop(crop)`.

    Where the crop is larger than the picture, the box starts outside it, below zero.
    """
    crop = _pair("crop", crop)
    training_weights = [side - kept for side, kept in zip(_pair("size", size), crop, strict=True)]
    top, left = (round(each / 2) if each >= 0 else -(-each // 2) for each in training_weights)
    return top, left, *crop


@dataclass(frozen=True)
class _Window:
    """A layer along one axis."""

    span: int
    stride: int
    padding: int | None  # None is "same"
    rounds_up: bool

    def output(self, size: int) -> int:
        if self.padding is None:
            return (size - 1) // self.stride + 1
        room = size + 2 * self.padding - self.span
        if not self.rounds_up:
            return room // self.stride + 1
        # The last window may overhang, but must start before the padding at the end.
        return min(room + self.stride - 1, size + self.padding - 1) // self.stride + 1

    def reach(self, outputs: int) -> int:
        return (outputs - 1) * self.stride + self.span

    def least_input(self, outputs: int) -> int:
        return bisect_left(range(self.reach(outputs)), outputs, lo=1, key=self.output)


def _windows(layer: Layer) -> list[_Window]:
    kernels = _pair("kernel_size", layer.kernel_size)
    strides = kernels if layer.stride is None else _pair("stride", layer.stride)
    dilations = _pair("dilation", layer.dilation)
    padding = 0 if layer.padding == "valid" else layer.padding
    paddings = (None, None) if padding == "same" else _pair("padding", padding, least=0)
    rounds_up = isinstance(layer, Pool) and layer.ceil_mode
    return [
        _Window(dilations[axis] * (kernels[axis] - 1) + 1, strides[axis], paddings[axis], rounds_up) for axis in (0, 1)
    ]


def _size_after(size: Sides, layer: Layer) -> Sides:
    _, height, width = output_shape((1, *_pair("size", size)), [layer])
    has_pair = any(isinstance(each, tuple | list) for each in (size, *vars(layer).values()))
    return (height, width) if has_pair else height


def _pair(name: str, value: Sides | str, least: int = 1) -> Size:
    sides = value if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) >= least for side in sides):
        raise SettingsError(f"{name} must be a whole number from {least} up, or a pair of them, not {value!r}.")
    return int(sides[0]), int(sides[1])


def _written(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
