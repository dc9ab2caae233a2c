"""From whatever the user passes to the arrays that the network takes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.files import StrPath
from visionkit.classifier.card import Card
from visionkit.core.samples import ImageSource
from visionkit.data.dataset import ImageDataset
from visionkit.data.decode import Decoding
from visionkit.data.formats.cells import LABEL_FILES
from visionkit.data.names import has_picture_suffix
from visionkit.data.reader import Loader, read_image
from visionkit.errors import ImageError, SettingsError
from visionkit.transforms import Preset

_LISTS = (*LABEL_FILES, ".zip")


@dataclass(frozen=True)
class Input:
    """One picture to predict, or the reason why a listed one isn't there.

    Attributes:
        origin: The folder or list that was given for it.
        dataset: The dataset that holds it, whose loader and decoder settings go before the model's.
    """

    name: str
    source: ImageSource | ImageError
    origin: Path | None = None
    dataset: ImageDataset[Any] | None = None

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    def readable(self) -> ImageSource:
        if isinstance(self.source, ImageError):
            raise self.source
        return self.source


Sources: TypeAlias = ImageSource | ImageDataset[Any] | Iterable[ImageSource | ImageDataset[Any] | Input]


def inputs_of(sources: Any, listing: Mapping[str, Any] | None = None) -> Iterator[Input]:
    """Each picture of `sources`, in order. `listing` holds the options for files that list pictures."""
    listing = listing or {}
    for number, source in enumerate([sources] if _is_single(sources) else sources):
        if isinstance(source, Input):
            yield source
        elif isinstance(source, ImageDataset):
            origin = _absolute(source.origin)
            yield from (Input(sample.name, sample.source, origin, source) for sample in source.samples)
        elif not isinstance(source, str | os.PathLike):
            yield Input(f"picture {number}", source)
        elif os.path.isdir(source) or is_list(source, listing.get("format")):  # noqa: PTH112 (it never raises)
            from visionkit.data.opening import listed_inputs

            origin = _absolute(source)
            options = {} if origin.is_dir() and not listing.get("format") else listing
            yield from (Input(name, found, origin) for name, found in listed_inputs(source, **options))
        else:
            yield Input(os.fspath(source), Path(source))


def is_list(path: StrPath, format: str | None = None) -> bool:
    """Whether a file names pictures or holds them. With a format given, any file but a picture does."""
    name = Path(path).name
    return name.lower().endswith(_LISTS) or (format is not None and not has_picture_suffix(name))


def _absolute(path: StrPath) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (it never raises)


def _is_single(source: Any) -> bool:
    if hasattr(source, "ndim"):
        return source.ndim in (0, 2, 3)
    return isinstance(source, str | bytes | bytearray | Image.Image | ImageDataset) or not isinstance(source, Iterable)


@dataclass(frozen=True)
class Preparer:
    """Reads and prepares pictures exactly as training did."""

    card: Card
    transform: Callable[[Image.Image], Any] | None
    loader: Loader | None

    @cached_property
    def _preset(self) -> Preset | None:
        return self.card.preset and self.card.preset.plain()

    def __call__(self, picture: ImageSource | Input) -> NDArray[Any]:
        return self.prepare(self.read(picture))

    def read(self, picture: ImageSource | Input, *, whole: bool = False) -> Image.Image:
        source, dataset = (picture.readable(), picture.dataset) if isinstance(picture, Input) else (picture, None)
        at_least = None if whole or not self._preset else self._preset.least_size
        return read_image(source, decoding=self._decoding(dataset), loader=self._loader(dataset), at_least=at_least)

    def as_read(self, dataset: ImageDataset[Any]) -> ImageDataset[Any]:
        """The dataset with the loader and the decoder settings that `read` uses for it."""
        read = dataset.with_decoding(self._decoding(dataset))
        read.loader = self._loader(dataset)
        return read

    def prepare(self, image: Image.Image) -> NDArray[Any]:
        if self._preset:
            return self._preset.store(image)
        return transformed(image, self.transform, self.card.input_shape)

    def _decoding(self, dataset: ImageDataset[Any] | None) -> Decoding:
        return self.card.decoding if dataset is None else dataset.decoding_over(self.card.decoding)

    def _loader(self, dataset: ImageDataset[Any] | None) -> Loader | None:
        if dataset is not None and dataset.loader:
            return dataset.loader
        if self.loader is None or self.card.loader_takes_pictures:
            return self.loader
        return partial(_load_if_path, self.loader)


def _load_if_path(loader: Loader, source: ImageSource) -> ImageSource:
    """For a loader that training gave only paths, a picture in memory is one that has been loaded already."""
    return loader(source) if isinstance(source, str) else source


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
