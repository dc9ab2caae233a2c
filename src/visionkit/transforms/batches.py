"""Torch's part of a preset: vary and scale whole batches, with a separate draw for each picture."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from visionkit.transforms.preset import Preset

_DRAWS = ("crop_x", "crop_y", "shear", "rotate", "zoom", "shift_x", "shift_y", "mirror", "bright", "contrast")


def draw(count: int, rng: torch.Generator | None) -> Tensor:
    """The random numbers that `vary` needs: a row for each picture, from -1 to 1."""
    return torch.rand(count, len(_DRAWS), generator=rng) * 2 - 1


def mirroring_draws(count: int) -> Tensor:
    """Draws that mirror every picture and change nothing else."""
    draws = torch.zeros(count, len(_DRAWS))
    draws[:, _DRAWS.index("mirror")] = -1
    return draws


def mirrored(draws: Tensor) -> Tensor:
    """Which pictures the draws would mirror."""
    return draws[:, _DRAWS.index("mirror")] < 0


def augment(preset: Preset, pixels: Tensor, sizes: Tensor, draws: Tensor | None) -> Tensor:
    """From stored uint8 `N×H×W×C` to float `N×C×H×W`, still 0 to 255, varied by `draws` if there are any.

    `sizes` holds each picture's own width and height.
    """
    batch = pixels.permute(0, 3, 1, 2).float()
    augmented = draws is not None
    draws = (draws if draws is not None else torch.zeros(len(batch), len(_DRAWS))).to(batch.device)
    drawn = dict(zip(_DRAWS, draws.unbind(1), strict=True))
    if preset.random_crop or (augmented and (preset.shear or preset.rotate or preset.zoom or preset.shift)):
        matrix = _affine(preset, drawn, sizes.to(batch.device))
        grid = F.affine_grid(matrix, [len(batch), *preset.input_shape], align_corners=False)
        batch = F.grid_sample(batch, grid, padding_mode="border", align_corners=False)
    if augmented and preset.mirror:
        batch = torch.where(mirrored(draws).view(-1, 1, 1, 1), batch.flip(3), batch)
    if augmented and preset.light:
        bright, contrast = ((1 + preset.light * drawn[name]).view(-1, 1, 1, 1) for name in ("bright", "contrast"))
        level = batch.mean((1, 2, 3), keepdim=True)
        batch = torch.addcmul(level * bright * (1 - contrast), batch, bright * contrast).clamp_(0, 255)
    return batch


def scale(preset: Preset, batch: Tensor) -> Tensor:
    """From float `N×C×H×W`, 0 to 255, to the network's input."""
    factor, offset = (torch.from_numpy(values).to(batch.device) for values in preset.scaling)
    return torch.addcmul(offset, batch, factor)


def _affine(preset: Preset, drawn: dict[str, Tensor], sizes: Tensor) -> Tensor:
    """`N×2×3` maps from the output's coordinates to the stored picture's, both from -1 to 1."""
    _, height, width = preset.input_shape
    turn = drawn["rotate"] * math.radians(preset.rotate or 0)
    slant = torch.tan(drawn["shear"] * math.radians(preset.shear or 0))
    reach = 1 / (1 + drawn["zoom"] * (preset.zoom or 0))
    cos, sin = reach * turn.cos(), reach * turn.sin()
    move_x, move_y = (2 * (preset.shift or 0) * drawn[name] for name in ("shift_x", "shift_y"))
    across = torch.stack([cos, (slant * cos - sin) * height / width, move_x], 1)
    down = torch.stack([sin * width / height, slant * sin + cos, move_y], 1)
    matrix = torch.stack([across, down], 1)
    if preset.random_crop:
        window = torch.tensor([width, height], device=sizes.device) / sizes
        window = window / window.amax(1, keepdim=True)
        matrix = matrix * window[:, :, None]
        matrix[:, :, 2] += (1 - window) * torch.stack([drawn["crop_x"], drawn["crop_y"]], 1)
    return matrix


def _augmented_images(preset: Preset, images: Sequence[Image.Image], rng: torch.Generator | None) -> Tensor:
    if preset.size is None or preset.fit == "own":
        preset += Preset(size=(images[0].height, images[0].width))
    pixels = torch.from_numpy(np.stack([preset.store(image.convert("RGB")) for image in images]))
    return augment(preset, pixels, torch.tensor([image.size for image in images]), draw(len(images), rng))


def prepare_one(preset: Preset, image: Image.Image) -> Tensor:
    return scale(preset, _augmented_images(preset, [image], None))[0]


def preview(preset: Preset, images: Sequence[Image.Image], seed: int) -> NDArray[np.uint8]:
    batch = _augmented_images(preset, images, torch.Generator().manual_seed(seed))
    return batch.round().byte().permute(0, 2, 3, 1).numpy()
