"""Whether some downloaded bytes are a picture worth keeping."""

import hashlib
import re
from dataclasses import dataclass

from visionkit.collecting.summary import LeftOutError, Reason
from visionkit.data.decode import load_image, picture_size
from visionkit.errors import ImageError

# Downloads are anyone's bytes, so they reach only the decoders that browsers expose to the web too.
_WEB_FORMATS = re.compile(
    rb"(?P<jpg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)|(?P<avif>....ftypavi[fs])",
    re.DOTALL,
)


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
    if not (kind := _WEB_FORMATS.match(content)):
        is_page = content[:200].lstrip().startswith(b"<")
        found = "a web page or other markup" if is_page else "not a JPEG, PNG, GIF, WebP or AVIF picture"
        raise LeftOutError(Reason.UNREADABLE, f"this is {found}." if content else "the file is empty.")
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
        suffix=str(kind.lastgroup),
        width=image.width,
        height=image.height,
        sha256=hashlib.sha256(content).hexdigest(),
        pixels_sha256=pixels.hexdigest(),
    )
