"""What a covered, dazzled or broken camera gives. A model is shown these, so that it can tell them from pictures."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.transforms import Preset

_SHADES = (0, 128, 255)
# Resizing turns the noise of a small frame into blotches, and that of a large one into faint grain.
_NOISE_SIZES = (48, 112, 224, 448, 896)


def blank_frames(stored: Preset) -> NDArray[np.uint8]:
    """Plain frames and frames of noise, as the preset stores them."""
    rng = np.random.default_rng(0)
    frames = [np.full((64, 64, 3), shade, np.uint8) for shade in _SHADES]
    frames += [rng.integers(0, 256, (size, size, 3), np.uint8) for size in _NOISE_SIZES]
    return np.stack([stored.store(Image.fromarray(frame)) for frame in frames])
