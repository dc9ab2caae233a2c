"""The runtime for a torch module, on any device."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn


class TorchRuntime:
    """`module` gives a tuple, whose members are named by `outputs`."""

    def __init__(self, module: nn.Module, outputs: list[str], device: str = "cpu") -> None:
        self._module, self._outputs, self._device = module.to(device).eval(), outputs, device

    @torch.no_grad()
    def __call__(self, batch: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        values = self._module(torch.from_numpy(batch).to(self._device))
        return {name: each.float().cpu().numpy() for name, each in zip(self._outputs, values, strict=True)}
