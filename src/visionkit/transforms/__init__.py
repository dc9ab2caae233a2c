"""Presets: how pictures are prepared and augmented, as data that is saved with the model.

Combine them with `+`; where two set the same thing, the later one wins.
"""

from visionkit.transforms.named import (
    crop,
    digits,
    grey,
    imagenet,
    light,
    mirror,
    none,
    own_size,
    pad,
    parse,
    random_crop,
    rotate,
    shear,
    shift,
    squash,
    unit,
    zoom,
)
from visionkit.transforms.preset import Preset

__all__ = [
    "Preset",
    "crop",
    "digits",
    "grey",
    "imagenet",
    "light",
    "mirror",
    "none",
    "own_size",
    "pad",
    "parse",
    "random_crop",
    "rotate",
    "shear",
    "shift",
    "squash",
    "unit",
    "zoom",
]
