"""From any depth, layout and transparency to 8-bit RGB. No picture is scaled by its own range."""

import io
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from visionkit.errors import ImageError

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
_SRGB_ROUNDING = 3
_SMALLEST_WITH_HOT_PIXELS = 8
_MOST_STUCK = 0.01  # A larger share of pixels at the very top is part of the scene.


def array_of(source: Any) -> NDArray[Any]:
    """An array or tensor as `H×W`, or as `H×W×C` with two to four channels."""
    is_tensor = hasattr(source, "detach")
    if is_tensor:
        source = (source.float() if source.is_floating_point() else source).detach().cpu().numpy()
    if not hasattr(source, "__array__"):
        raise ImageError(f"a {type(source).__name__} is not a path, bytes, Pillow image, array or tensor")
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[0] <= 4 and (is_tensor or pixels.shape[2] > 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.shape[2:] > (4,) or pixels.dtype.kind not in "buif":
        raise ImageError(f"a picture is H×W, H×W×C or C×H×W numbers, not {pixels.dtype} of shape {pixels.shape}")
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def image_of(pixels: NDArray[Any], white_level: int | None) -> Image.Image:
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    if pixels.dtype == np.uint16:
        return _scaled(pixels, white_level or 65535)
    white = 1 if pixels.dtype.kind in "bf" else 255
    pixels = np.nan_to_num(pixels)
    low, high = float(pixels.min()), float(pixels.max())
    slack = 0.25 if pixels.dtype.kind == "f" else 0  # Resampling overshoots a little.
    if low < -slack or high > white + slack:
        raise ImageError(
            f"{pixels.dtype} pixels must lie from 0 to {white}, and these run from {low:g} to {high:g}; "
            "scale them, or convert them to uint8 or uint16"
        )
    return _scaled(pixels, white)


def eight_bit(image: Image.Image, white_level: int | None) -> Image.Image:
    if image.mode == "F":
        return image_of(np.asarray(image), None)
    if not image.mode.startswith("I"):
        return image
    pixels = np.asarray(image)
    grey = _scaled(pixels, white_level or 65535)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(pixels != image.info["transparency"]))
    return grey


def peak_of(pixels: NDArray[Any]) -> int:
    """The highest value that a block of 2×2 pixels reaches, which no hot pixel, row or column can raise."""
    if min(pixels.shape[:2]) < _SMALLEST_WITH_HOT_PIXELS:
        return int(pixels.max())
    stuck = pixels == 65535
    if stuck.mean() < _MOST_STUCK:
        pixels = np.where(stuck, 0, pixels)
    pairs = np.minimum(pixels[1:], pixels[:-1])
    return int(np.minimum(pairs[:, 1:], pairs[:, :-1]).max())


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """The colours that a viewer shows for a picture with this colour profile."""
    transform = _to_srgb(profile, image.mode) if profile and image.mode in ("RGB", "RGBA", "CMYK") else None
    if transform is None:
        return image
    converted = transform.apply(image)
    converted.info = image.info
    return converted


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or does not fit the picture."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Threads share a transform, and so can't share its memory of the last pixel.
        target, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
        transform = ImageCms.buildTransform(source, target, mode, "RGB" if mode == "CMYK" else mode, flags=flags)
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None
    # Profiles' names are not to be trusted, so see what it does to some colours.
    colours = Image.fromarray(np.array([list(product((0, 60, 128, 200, 255), repeat=3))], np.uint8)).convert(mode)
    is_srgb = (
        mode != "CMYK"
        and np.abs(np.asarray(transform.apply(colours), int) - np.asarray(colours)).max() <= _SRGB_ROUNDING
    )
    return None if is_srgb else transform


def is_see_through(image: Image.Image) -> bool:
    """Whether hardly a pixel is quite clear or quite opaque, as when a band such as infrared passes for alpha."""
    if image.mode != "RGBA":
        return False
    levels = image.getchannel("A").histogram()
    return sum(levels[1:-1]) > 0.9 * sum(levels) and max(levels) < 0.5 * sum(levels)


def flattened(image: Image.Image, background: Colour) -> Image.Image:
    """RGB, with the background behind whatever is transparent."""
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    ground = Image.new("RGB", image.size, tuple(background))
    ground.paste(layer, mask=layer)
    return ground


def _scaled(pixels: NDArray[Any], white: int) -> Image.Image:
    levels = pixels.astype(np.float32)
    levels *= 255 / white
    return Image.fromarray(levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8))
