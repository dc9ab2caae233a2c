"""Whether some downloaded bytes are a picture worth keeping."""

import hashlib
from dataclasses import dataclass

from PIL import Image

from visionkit.collecting.summary import LeftOutError, Reason
from visionkit.data.decode import load_image, picture_size
from visionkit.errors import ImageError

_SUFFIXES = {"JPEG": "jpg", "JPEG2000": "jp2"}


@dataclass(frozen=True, kw_only=True)
class Picture:
    content: bytes
    suffix: str
    width: int
    height: int
    sha256: str
    pixels_sha256: str
    """The same for copies that differ only in their metadata or container."""


def inspect_picture(content: bytes, max_pixels: int) -> Picture:
    """Decode all of it, as training will. Nothing that the server said about it is believed."""
    try:
        width, height = picture_size(content)
        if width * height > max_pixels:
            raise LeftOutError(Reason.TOO_LARGE, f"{width:,}×{height:,} is more than {max_pixels:,} pixels")
        image = load_image(content)
    except ImageError as error:
        raise LeftOutError(Reason.UNREADABLE, str(error).partition(": ")[2]) from error
    pixels = hashlib.sha256(f"{image.size}".encode())
    pixels.update(image.tobytes())
    return Picture(
        content=content,
        suffix=_suffix(content[:16]),
        width=image.width,
        height=image.height,
        sha256=hashlib.sha256(content).hexdigest(),
        pixels_sha256=pixels.hexdigest(),
    )


def _suffix(start: bytes) -> str:
    for kind, (_, accepts) in list(Image.OPEN.items()):
        if accepts and accepts(start) is True:
            return _SUFFIXES.get(kind, kind.lower())
    return "heic"  # the one kind that the decoder reads without Pillow's own readers
