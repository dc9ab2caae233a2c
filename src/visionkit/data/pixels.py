"""From any depth, layout and transparency to 8-bit RGB. No picture is scaled by its own range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.errors import ImageError

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)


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
