"""From whatever the user passes to the arrays that the network takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.classifier.card import Card
from visionkit.data.decode import load_image
from visionkit.errors import ImageError, SettingsError
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from visionkit.core.samples import ImageSource
    from visionkit.data.dataset import ImageDataset, Loader

_LISTS = {".csv", ".tsv", ".txt", ".lst", ".xlsx", ".zip"}


@dataclass(frozen=True)
class Input:
    """One picture to predict, or the reason why a listed one isn't there."""

    name: str
    source: ImageSource | ImageError

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    def readable(self) -> ImageSource:
        if isinstance(self.source, ImageError):
            raise self.source
        return self.source


Sources: TypeAlias = "ImageSource | ImageDataset[Any] | Iterable[ImageSource | Input]"


def inputs_of(sources: Any, listing: Mapping[str, Any] | None = None) -> Iterator[Input]:
    """Each picture of `sources`, in order. `listing` holds the options for files that list pictures."""
    if hasattr(sources, "samples"):
        yield from (Input(sample.name, sample.source) for sample in sources.samples)
        return
    for number, source in enumerate([sources] if _is_single(sources) else sources):
        if isinstance(source, Input):
            yield source
        elif not isinstance(source, str | os.PathLike):
            yield Input(f"picture {number}", source)
        elif os.path.isdir(source) or Path(source).suffix.lower() in _LISTS:  # noqa: PTH112 (it never raises)
            from visionkit.data.opening import listed_inputs

            yield from (Input(*listed) for listed in listed_inputs(source, **listing or {}))
        else:
            yield Input(os.fspath(source), Path(source))


def _is_single(source: Any) -> bool:
    if hasattr(source, "ndim"):
        return source.ndim in (0, 2, 3)
    return isinstance(source, str | bytes | bytearray | Image.Image) or not isinstance(source, Iterable)


@dataclass(frozen=True)
class Preparer:
    """Reads and prepares pictures exactly as training did."""

    card: Card
    transform: Callable[[Image.Image], Any] | None
    loader: Loader | None

    @cached_property
    def _preset(self) -> Preset | None:
        return self.card.preset and self.card.preset.plain()

    def __call__(self, source: ImageSource) -> NDArray[Any]:
        return self.prepare(self.read(source))

    def read(self, source: ImageSource, *, whole: bool = False) -> Image.Image:
        if self.loader and isinstance(source, str | os.PathLike):
            try:
                source = self.loader(str(source))
            except (OSError, ValueError) as error:
                raise ImageError(f"The loader failed ({error}).") from error
        at_least = None if whole or not self._preset else self._preset.least_size
        decoding = self.card.decoding
        return load_image(source, background=decoding.background, white_level=decoding.white_level, at_least=at_least)

    def prepare(self, image: Image.Image) -> NDArray[Any]:
        if self._preset:
            return self._preset.store(image)
        return transformed(image, self.transform, self.card.input_shape)


def transformed(
    image: Image.Image, transform: Callable[[Image.Image], Any] | None, shape: tuple[int, ...] | None = None
) -> NDArray[np.float32]:
    """What the user's own transform makes of a picture, as float `C×H×W`. Bytes are scaled to 0 to 1."""
    result = transform(image) if transform else image
    array = np.atleast_3d(np.asarray(result))
    if not hasattr(result, "permute") and array.shape[-1] in (1, 3):
        array = array.transpose(2, 0, 1)
    if array.ndim != 3 or array.shape != (shape or array.shape):
        raise SettingsError(
            f"Your transform gave the shape {array.shape}, where {shape or 'C×H×W'} is needed. "
            "It must give every picture the same size."
        )
    return np.ascontiguousarray(array / 255 if array.dtype == np.uint8 else array, np.float32)
