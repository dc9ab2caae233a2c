"""A table of a network's layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from visionkit.base.text import printable
from visionkit.errors import ModelError

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class LayerSummary:
    """One layer of a `Summary`.

    Attributes:
        name: Its path in the module, as `get_submodule` takes it.
        kind: The name of its class.
        output_shape: For one picture; `None` if the layer was not called or gave no tensor.
        parameters: The number of its own parameters. Shared ones count where they first appear.
        trainable: How many of those are not frozen.
    """

    name: str
    kind: str
    output_shape: tuple[int, ...] | None
    parameters: int
    trainable: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary:
    """A network's layers, in the order in which they finish. It prints as a table."""

    input_shape: tuple[int, ...]
    layers: tuple[LayerSummary, ...]

    @property
    def parameters(self) -> int:
        """The number of parameters in the network."""
        return sum(layer.parameters for layer in self.layers)

    @property
    def trainable(self) -> int:
        """How many of them are not frozen."""
        return sum(layer.trainable for layer in self.layers)

    def __repr__(self) -> str:
        rows = [
            ("Layer", "Kind", "Output", "Parameters", "Trainable"),
            ("input", "", _written(self.input_shape), "", ""),
            *(
                (each.name, each.kind, _written(each.output_shape), f"{each.parameters:,}", f"{each.trainable:,}")
                for each in self.layers
            ),
            ("Total", "", "", f"{self.parameters:,}", f"{self.trainable:,}"),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>", widths, strict=True))
        return printable("\n".join(line.format(*row).rstrip() for row in rows))


def summarize(module: nn.Module, input_shape: Sequence[int]) -> Summary:
    """List each layer's output shape and parameters. The module's mode and state stay as they are.

    Args:
        module: Any network that takes one float batch.
        input_shape: `(channels, height, width)` of one picture.
    """
    names = {layer: name or "network" for name, layer in module.named_modules() if _is_layer(layer)}
    calls = _trace(module, input_shape, names)
    called = {layer for layer, _ in calls}
    calls += [(layer, None) for layer in names if layer not in called and _own_parameters(layer)]
    counted: set[nn.Parameter] = set()
    layers = []
    for layer, shape in calls:
        parameters = _own_parameters(layer) - counted
        counted |= parameters
        layers.append(
            LayerSummary(
                name=names[layer],
                kind=type(layer).__name__,
                output_shape=shape,
                parameters=sum(each.numel() for each in parameters),
                trainable=sum(each.numel() for each in parameters if each.requires_grad),
            )
        )
    return Summary(input_shape=tuple(input_shape), layers=tuple(layers))


def _trace(
    module: nn.Module, input_shape: Sequence[int], layers: Iterable[nn.Module]
) -> list[tuple[nn.Module, tuple[int, ...] | None]]:
    """Run a blank picture through the module, noting each call of one of `layers`."""
    import torch

    calls: list[tuple[nn.Module, tuple[int, ...] | None]] = []

    def note(layer: nn.Module, _inputs: object, output: object) -> None:
        calls.append((layer, tuple(output.shape[1:]) if isinstance(output, torch.Tensor) else None))

    with ExitStack() as undo, torch.no_grad():
        for each in module.modules():
            undo.callback(partial(setattr, each, "training", each.training))
        for layer in layers:
            undo.enter_context(layer.register_forward_hook(note))
        try:
            module.eval()(next(module.parameters(), torch.empty(0)).new_zeros(1, *input_shape))
        except (RuntimeError, ValueError, AssertionError) as error:  # timm asserts its input's size
            raise ModelError(
                f"The network can't take an input of {_written(input_shape)}: {error}\n"
                "Give the (channels, height, width) that it was built for."
            ) from error
    return calls


def _own_parameters(module: nn.Module) -> set[nn.Parameter]:
    return set(module.parameters(recurse=False))


def _is_layer(module: nn.Module) -> bool:
    return not list(module.children()) or bool(_own_parameters(module))


def _written(shape: Sequence[int] | None) -> str:
    return "-" if shape is None else "×".join(map(str, shape))
