"""The one reader of training and prediction: the user's loader if there is one, and then the decoder."""

import os
from collections.abc import Callable
from typing import Any

from PIL import Image

from visionkit.core.samples import ImageSource
from visionkit.data.decode import Decoding, load_image, place_of
from visionkit.errors import ImageError

Loader = Callable[[Any], ImageSource]


def read_image(
    source: ImageSource, *, decoding: Decoding, loader: Loader | None, at_least: tuple[int, int] | None = None
) -> Image.Image:
    """A picture as upright RGB. A loader gets a path as text, or the picture in memory."""
    if loader is not None:
        try:
            source = loader(os.fspath(source) if isinstance(source, os.PathLike) else source)
        except (OSError, ValueError) as error:
            raise ImageError(f"{place_of(source)}: the loader failed ({error}).") from error
    return load_image(source, background=decoding.background, white_level=decoding.white_level, at_least=at_least)
