"""The one specification of preprocessing, and Pillow's part in carrying it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.errors import SettingsError

if TYPE_CHECKING:
    from torch import Tensor

LARGEST_SIDE = 4096
# A random crop is cut from the whole picture, which is therefore stored larger than the crop.
_RANDOM_CROP_MARGIN = 1.5
# A JPEG reduced further while decoding would differ too much from one that is resized.
_LEAST_DECODED = 128
_AUGMENTATION_LIMITS = {"shear": 45, "rotate": 180, "zoom": 0.9, "shift": 0.5, "light": 0.9}
_AUGMENTATIONS = ("random_crop", "mirror", *_AUGMENTATION_LIMITS)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """How a picture becomes a network's input. What is left as None comes from the network.

    Called on a Pillow image, a preset is an ordinary transform: it returns a float `C×H×W` tensor, augmented with
    torch's global random state. Use `plain()` for validation.

    Attributes:
        size: The input's height and width.
        fit: How a picture gets that size. "own" takes the size from the training pictures.
        resample: The filter for resizing.
        grey: One channel in place of three.
        mean: Subtracted from each channel, after scaling to 0 to 1.
        std: Divides each channel.
        random_crop: In training, move the crop about.
        shear: In training, shear by up to this many degrees.
        rotate: In training, turn by up to this many degrees.
        zoom: In training, zoom in or out by up to this share.
        shift: In training, move by up to this share of each side.
        mirror: In training, swap left and right in half of the pictures.
        light: In training, change brightness and contrast by up to this share. Hue never changes.
    """

    size: tuple[int, int] | None = None
    fit: Literal["squash", "crop", "pad", "own"] | None = None
    resample: Literal["bicubic", "bilinear"] | None = None
    grey: bool | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    random_crop: bool | None = None
    shear: float | None = None
    rotate: float | None = None
    zoom: float | None = None
    shift: float | None = None
    mirror: bool | None = None
    light: float | None = None

    def __post_init__(self) -> None:
        if self.size is not None and not (
            len(self.size) == 2 and all(isinstance(side, int) and 0 < side <= LARGEST_SIDE for side in self.size)
        ):
            raise SettingsError(f"A size is whole numbers from 1 to {LARGEST_SIDE}, not {self.size}.")
        if self.fit not in (None, "squash", "crop", "pad", "own"):
            raise SettingsError(f"fit must be 'squash', 'crop', 'pad' or 'own', not {self.fit!r}.")
        if self.resample not in (None, "bicubic", "bilinear"):
            raise SettingsError(f"resample must be 'bicubic' or 'bilinear', not {self.resample!r}.")
        if any(len(values or [0]) not in (1, 3) for values in (self.mean, self.std)) or 0 in (self.std or ()):
            raise SettingsError(f"mean and std take 1 or 3 numbers, and std no 0: got {self.mean}, {self.std}.")
        for name, limit in _AUGMENTATION_LIMITS.items():
            if not 0 <= (getattr(self, name) or 0) <= limit:
                raise SettingsError(f"{name} must be from 0 to {limit}, not {getattr(self, name)}.")

    def __add__(self, other: Preset) -> Preset:
        return replace(self, **other.to_dict())

    def __repr__(self) -> str:
        return f"Preset({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"

    def __call__(self, image: Image.Image) -> Tensor:
        from visionkit.transforms.batches import scale

        return scale(self, self._augmented([image], None))[0]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Preset:
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        return cls(**fields)

    def plain(self) -> Preset:
        """The same preparation, with no augmentation."""
        return replace(self, **dict.fromkeys(_AUGMENTATIONS))

    def preview(self, images: Sequence[Image.Image], seed: int = 0) -> NDArray[np.uint8]:
        """Pictures as training shows them to the network, before scaling: uint8 `N×H×W×C`."""
        return self._augmented(images, seed).round().byte().permute(0, 2, 3, 1).numpy()

    def _augmented(self, images: Sequence[Image.Image], seed: int | None) -> Tensor:
        from visionkit.transforms.batches import augment_pixels

        own_size = self.size is None or self.fit == "own"
        preset = self + Preset(size=(images[0].height, images[0].width)) if own_size else self
        pixels = np.stack([preset.store(image.convert("RGB")) for image in images])
        return augment_pixels(preset, pixels, [image.size for image in images], seed)

    @property
    def augments(self) -> bool:
        return any(getattr(self, name) for name in _AUGMENTATIONS)

    @property
    def leaves_augmentation_open(self) -> bool:
        return not self.random_crop and replace(self, random_crop=None) == self.plain()

    @property
    def input_shape(self) -> tuple[int, int, int]:
        if self.size is None:
            raise SettingsError(f"{self} has no size yet. Add one, such as transforms.squash(64).")
        return (1 if self.grey else 3, *self.size)

    @property
    def scaling(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The `C×1×1` factor and offset that turn values from 0 to 255 into the network's input."""
        mean, std = (np.resize(values, 3) for values in (self.mean or (0.0,), self.std or (1.0,)))
        if self.grey:
            mean, std = mean.mean(keepdims=True), std.mean(keepdims=True)
        return (1 / (255 * std)).astype("f").reshape(-1, 1, 1), (-mean / std).astype("f").reshape(-1, 1, 1)

    @property
    def geometry(self) -> list[object]:
        """All that `store` depends on."""
        return [self.stored_shape, self.fit or "squash", self.resample or "bicubic", bool(self.random_crop)]

    @property
    def stored_shape(self) -> tuple[int, int, int]:
        channels, height, width = self.input_shape
        margin = _RANDOM_CROP_MARGIN if self.random_crop else 1
        return round(height * margin), round(width * margin), channels

    @property
    def least_size(self) -> tuple[int, int]:
        """The width and height below which decoding must not shrink a picture."""
        height, width, _ = self.stored_shape
        return max(width, _LEAST_DECODED), max(height, _LEAST_DECODED)

    def store(self, image: Image.Image) -> NDArray[np.uint8]:
        """An RGB picture as uint8 `H×W×C` of `stored_shape`: the network's view, or all of it for a random crop."""
        height, width, _ = shape = self.stored_shape
        resample = Image.Resampling[(self.resample or "bicubic").upper()]
        full_width, full_height = image.info.get("full_size", image.size)
        x0, y0, x1, y1 = whole = image.info.get("extent", (0, 0, *image.size))
        if self.grey:
            image = image.convert("L")
        if self.fit not in ("crop", "pad") or self.random_crop:
            return np.asarray(image.resize((width, height), resample, whole)).reshape(shape)
        scale = (max if self.fit == "crop" else min)(height / full_height, width / full_width)
        across, down = (max(1, int(side * scale + 0.5)) for side in (full_width, full_height))
        left, top = abs(across - width) // 2, abs(down - height) // 2
        if self.fit == "crop":
            # Only the part that stays is resized, so a long strip can't swell.
            x0, x1 = (x0 + edge * (x1 - x0) / across for edge in (left, left + width))
            y0, y1 = (y0 + edge * (y1 - y0) / down for edge in (top, top + height))
            image = image.resize((width, height), resample, (x0, y0, x1, y1))
        else:
            inner, image = (image.resize((across, down), resample, whole), Image.new(image.mode, (width, height)))
            image.paste(inner, (left, top))
        return np.asarray(image).reshape(shape)
