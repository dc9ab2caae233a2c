"""The one decoder: any picture, as upright 8-bit RGB."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from visionkit.core.samples import ImageSource
from visionkit.data.pixels import (
    WHITE,
    Colour,
    array_of,
    eight_bit,
    flattened,
    image_of,
    in_srgb,
    is_see_through,
    peak_of,
)
from visionkit.errors import ImageError, SettingsError

MAX_PIXELS = 250_000_000

# Pillow's readers, commonest first. Those that run other programs, such as EPS, are left out.
_READERS = ("Jpeg", "Png", "WebP", "Bmp", "Gif", "Tiff", "Ppm", "Jpeg2K", "Psd", "Avif")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_BANDS_TAG = 277
_MOST_BANDS = 5  # CMYK with transparency
_ORIENTATION_TAG = 0x0112
_EXIF_TAGS, _CAPTURE_TIME_TAG = 0x8769, 0x9003
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a set's pictures become 8-bit RGB. It is saved with the model.

    Attributes:
        background: The colour behind transparent parts.
        white_level: The value that is white in 16-bit pictures, such as 4095 for 12-bit ones; None is 65535.
    """

    background: Colour = WHITE
    white_level: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "background", tuple(self.background))  # JSON gives a list.
        if len(self.background) != 3 or not all(value in range(256) for value in self.background):
            raise SettingsError(f"background must be three numbers from 0 to 255, not {self.background}.")
        if self.white_level is not None and self.white_level < 1:
            raise SettingsError(f"white_level must be positive, such as 4095, not {self.white_level}.")


def load_image(
    source: ImageSource,
    *,
    background: Colour = WHITE,
    white_level: int | None = None,
    at_least: tuple[int, int] | None = None,
) -> Image.Image:
    """Decode a picture as upright 8-bit RGB. A file is read by its content, whatever its name.

    Args:
        source: A path, a file's bytes, a Pillow image, or an array or tensor (`H×W`, `H×W×C` or `C×H×W`;
            uint8, uint16, or floats from 0 to 1). It is never changed.
        background: The colour behind transparent parts.
        white_level: The value that is white in a 16-bit picture; 65535 unless given.
        at_least: A `(width, height)` that is enough. A large JPEG then decodes faster, to a reduced size.

    Returns:
        A new image. Its `info["full_size"]` is the upright `(width, height)` before any reduction.
        A reduced JPEG ends in part of a pixel: `info["extent"]` is then the exact box to resize from.
        `info["taken"]` is the camera's clock in seconds, if the file has it.
        `info["see_through"]` is there if the picture was partly transparent nearly everywhere.

    Raises:
        ImageError: The picture is missing, damaged, too large or not a picture.
    """
    with _opened(source, white_level) as image:
        full_size = _upright_size(image)
        ours = image is not source
        drafted = None
        if at_least and ours and image.format in ("JPEG", "MPO"):
            drafted = image.draft(None, at_least if full_size == image.size else (at_least[1], at_least[0]))
        deep_colour = _deep_colour(source, image) if white_level and ours else None
        image.load()
        orientation = _orientation(image)  # After loading, which turns a TIFF by itself.
        profile = image.info.get("icc_profile")
        facts = {"taken": _capture_time(image), "see_through": is_see_through(image)}
        image = eight_bit(image, white_level) if deep_colour is None else image_of(deep_colour, white_level)
        image = flattened(in_srgb(image, profile if isinstance(profile, bytes) else None), background)
        if orientation in _TURNS:
            image = image.transpose(_TURNS[orientation])
        # A plain image that shares the pixels: no file, later frames or orientation tag come along.
        plain = image.copy() if image is source else image._new(image.im)
        plain.info = {"full_size": full_size, **{name: fact for name, fact in facts.items() if fact}}
        if drafted:
            plain.info["extent"] = _extent(plain.size, drafted[1][2:], orientation)
        return plain


def picture_size(source: ImageSource) -> tuple[int, int]:
    """The upright `(width, height)`, from the header."""
    with _opened(source) as image:
        return _upright_size(image)


def deep_peak(source: ImageSource) -> int | None:
    """A 16-bit picture's highest value, hot pixels aside. None, from the header alone, for any other picture."""
    if not isinstance(source, str | os.PathLike | bytes | Image.Image):
        pixels = array_of(source)
        return peak_of(pixels) if pixels.dtype == np.uint16 else None
    with _opened(source) as image:
        if image.mode.startswith("I"):
            return peak_of(np.asarray(image))
        colour = None if image is source else _deep_colour(source, image)
        return None if colour is None else peak_of(colour)


def place_of(source: ImageSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "Picture in memory"


@contextmanager
def _opened(source: ImageSource, white_level: int | None = None) -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever goes wrong in the block becomes an ImageError."""
    try:
        if isinstance(source, Image.Image):
            yield _within_limit(source)
        elif isinstance(source, bytes | bytearray | memoryview):
            yield _within_limit(_identify(io.BytesIO(source)))
        elif isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:  # noqa: PTH123
                yield _within_limit(_identify(file))
        else:
            yield _within_limit(image_of(array_of(source), white_level))
    except Exception as error:  # Decoders raise nearly every kind on damaged files.
        if isinstance(error, ImageError):
            reason = str(error)
        elif isinstance(error, Image.DecompressionBombError):
            limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            reason = f"it is above Pillow's limit of {limit:,} pixels for its format; shrink it or save it as PNG"
        elif isinstance(error, MemoryError):
            reason = "there is not enough memory to decode it"
        elif isinstance(error, FileNotFoundError):
            reason = "the file does not exist"
        elif isinstance(error, OSError) and error.strerror:
            reason = f"the file can't be opened ({error.strerror})"
        else:
            reason = f"the picture is damaged or cut short ({str(error) or type(error).__name__})"
        raise ImageError(f"{place_of(source)}: {reason}.") from error


def _identify(file: IO[bytes]) -> ImageFile.ImageFile:
    # Not Image.open: its pixel limit is below a phone's 200 megapixels, and is one setting for the process.
    start = file.read(16)
    file.seek(0)
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avi" not in file.read(40)[8:]:
        file.seek(0)
        return _heif(file)
    file.seek(0)
    for reader in _READERS:
        key = "JPEG2000" if reader == "Jpeg2K" else reader.upper()
        if key not in Image.OPEN:
            import_module(f"PIL.{reader}ImagePlugin")
        factory, accepts = Image.OPEN[key]
        if accepts and accepts(start) is True:
            return _tiff(factory, file) if reader == "Tiff" else factory(file, "")
    if not start:
        raise ImageError("the file is empty")
    if start.lstrip().startswith(b"<"):
        raise ImageError("this is a web page or other markup, not a picture")
    raise ImageError("this is not a picture in a known format")


def _heif(file: IO[bytes]) -> ImageFile.ImageFile:
    try:
        from pillow_heif.as_plugin import HeifImageFile
    except ImportError as error:
        raise ImageError(
            "a HEIC picture needs pillow-heif; run `pip install pillow-heif`, or save it as JPEG"
        ) from error
    heif: ImageFile.ImageFile = HeifImageFile(file)  # type: ignore[no-untyped-call]
    return heif


def _tiff(factory: Callable[[IO[bytes], str], ImageFile.ImageFile], file: IO[bytes]) -> ImageFile.ImageFile:
    """Pillow takes a picture with more bands than it knows for a damaged one."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    header = file.read(16)
    tags = ImageFileDirectory_v2(header if header[2] == 43 else header[:8])  # 43 marks a BigTIFF.
    file.seek(tags.next)
    tags.load(file)
    file.seek(0)
    bands = tags.get(_BANDS_TAG, 1)
    refusal = ImageError(f"this TIFF has {bands} bands; save three of them as RGB, or read it with your own loader=")
    if bands > _MOST_BANDS:
        raise refusal
    try:
        return factory(file, "")
    except SyntaxError as error:
        if bands in (1, 3):
            raise
        raise refusal from error


def _within_limit(image: Image.Image) -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(f"the picture is {image.width:,}×{image.height:,}; the limit is {MAX_PIXELS:,} pixels")
    return image


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:  # Damaged metadata leaves the pixels good.
        if image.format == "PNG":
            raise  # There, looking for the tag is what decodes the pixels.
        return 1


def _capture_time(image: Image.Image) -> float | None:
    try:
        text = image.getexif().get_ifd(_EXIF_TAGS)[_CAPTURE_TIME_TAG]
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except Exception:  # It is missing or damaged.
        return None


def _upright_size(image: Image.Image) -> tuple[int, int]:
    if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
        return image.size  # A TIFF's is upright already; a PNG would be decoded in search of the tag.
    return (image.height, image.width) if _orientation(image) in _SIDEWAYS else image.size


def _extent(size: tuple[int, int], stored: tuple[float, float], orientation: int) -> tuple[float, ...]:
    """The box of `stored` size at the file's top left corner, wherever turning has taken that."""
    width, height = stored[::-1] if orientation in _SIDEWAYS else stored
    left = size[0] - width if orientation in (2, 3, 6, 7) else 0
    top = size[1] - height if orientation in (3, 4, 7, 8) else 0
    return left, top, left + width, top + height


def _deep_colour(source: ImageSource, image: Image.Image) -> NDArray[np.uint16] | None:
    """All 16 bits of a colour picture. Pillow keeps the high byte; the other byte order gives the low one."""
    tiles = getattr(image, "tile", None)
    if image.mode != "RGB" or not tiles or "RGB;16" not in str(tiles[0].args):
        return None

    def swapped(layout: str) -> str:
        return layout[:-4] + _OTHER_BYTE[layout[-4:]]

    with _opened(source) as again:
        again.tile = [  # type: ignore[attr-defined]
            tile._replace(args=swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:]))
            for tile in tiles
            for args in [tile.args]
        ]
        return np.asarray(np.asarray(image, np.uint16) * 256 + np.asarray(again), np.uint16)
