"""Torch's part of a preset: augment and scale whole batches, with a separate draw for each picture."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

_DRAWS = ("crop_x", "crop_y", "shear", "rotate", "zoom", "shift_x", "shift_y", "mirror", "bright", "contrast")


class PresetLike(Protocol):
    """What is read of a `Preset`, whose module imports this one."""

    def to_dict(self) -> dict[str, Any]: ...

    @property
    def input_shape(self) -> tuple[int, int, int]: ...

    @property
    def scaling(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...


def draw(count: int, rng: torch.Generator | None) -> Tensor:
    """The random numbers that `augment` needs: a row for each picture, from -1 to 1."""
    return torch.rand(count, len(_DRAWS), generator=rng) * 2 - 1


def mirroring_draws(count: int) -> Tensor:
    """Draws that mirror every picture and change nothing else."""
    draws = torch.zeros(count, len(_DRAWS))
    draws[:, _DRAWS.index("mirror")] = -1
    return draws


def mirrored(draws: Tensor) -> Tensor:
    """Which pictures the draws would mirror."""
    return draws[:, _DRAWS.index("mirror")] < 0


def augment(preset: PresetLike, pixels: Tensor, sizes: Tensor, draws: Tensor | None) -> Tensor:
    """From stored uint8 `N×H×W×C` to float `N×C×H×W`, still 0 to 255, augmented by `draws` if there are any.

    `sizes` holds each picture's own width and height.
    """
    batch = pixels.permute(0, 3, 1, 2).float()
    amounts = defaultdict(float, preset.to_dict())
    augmented = draws is not None
    draws = (draws if draws is not None else torch.zeros(len(batch), len(_DRAWS))).to(batch.device)
    drawn = dict(zip(_DRAWS, draws.unbind(1), strict=True))
    if amounts["random_crop"] or (augmented and any(amounts[name] for name in ("shear", "rotate", "zoom", "shift"))):
        matrix = _affine(amounts, preset.input_shape, drawn, sizes.to(batch.device))
        grid = F.affine_grid(matrix, [len(batch), *preset.input_shape], align_corners=False)
        # Staying within the outer pixels' centres is border padding, which MPS lacks before torch 2.11.
        reach = 1 - 1 / grid.new_tensor([batch.shape[3], batch.shape[2]])
        batch = F.grid_sample(batch, grid.minimum(reach).maximum(-reach), align_corners=False)
    if augmented and amounts["mirror"]:
        batch = torch.where(mirrored(draws).view(-1, 1, 1, 1), batch.flip(3), batch)
    if augmented and amounts["light"]:
        bright, contrast = ((1 + amounts["light"] * drawn[name]).view(-1, 1, 1, 1) for name in ("bright", "contrast"))
        level = batch.mean((1, 2, 3), keepdim=True)
        batch = torch.addcmul(level * bright * (1 - contrast), batch, bright * contrast).clamp_(0, 255)
    return batch


def scale(preset: PresetLike, batch: Tensor) -> Tensor:
    """From float `N×C×H×W`, 0 to 255, to the network's input."""
    factor, offset = (torch.from_numpy(values).to(batch.device) for values in preset.scaling)
    return torch.addcmul(offset, batch, factor)


def _affine(
    amounts: Mapping[str, float], shape: tuple[int, int, int], drawn: dict[str, Tensor], sizes: Tensor
) -> Tensor:
    """`N×2×3` maps from the output's coordinates to the stored picture's, both from -1 to 1."""
    _, height, width = shape
    turn = drawn["rotate"] * math.radians(amounts["rotate"])
    slant = torch.tan(drawn["shear"] * math.radians(amounts["shear"]))
    reach = 1 / (1 + drawn["zoom"] * amounts["zoom"])
    cos, sin = reach * turn.cos(), reach * turn.sin()
    move_x, move_y = (2 * amounts["shift"] * drawn[name] for name in ("shift_x", "shift_y"))
    across = torch.stack([cos, (slant * cos - sin) * height / width, move_x], 1)
    down = torch.stack([sin * width / height, slant * sin + cos, move_y], 1)
    matrix = torch.stack([across, down], 1)
    if amounts["random_crop"]:
        window = torch.tensor([width, height], device=sizes.device) / sizes
        window = window / window.amax(1, keepdim=True)
        matrix = matrix * window[:, :, None]
        matrix[:, :, 2] += (1 - window) * torch.stack([drawn["crop_x"], drawn["crop_y"]], 1)
    return matrix


def augment_pixels(
    preset: PresetLike, pixels: NDArray[np.uint8], sizes: list[tuple[int, int]], seed: int | None
) -> Tensor:
    """Like `augment`, with new draws. Without a seed they come from torch's global state."""
    rng = None if seed is None else torch.Generator().manual_seed(seed)
    return augment(preset, torch.from_numpy(pixels), torch.tensor(sizes), draw(len(pixels), rng))
