"""Features without a trained model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.backbones.catalogue import look_up
from visionkit.backbones.extractor import Extractor
from visionkit.base.files import StrPath
from visionkit.core.backbone import Backbone
from visionkit.core.samples import ImageSource
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import open_dataset
from visionkit.data.reading import DecodedImages, read_pictures
from visionkit.errors import ImageError
from visionkit.transforms import Preset


def embed(
    data: ImageDataset[Any] | StrPath | Iterable[ImageSource],
    backbone: str | Backbone = "mobilenet",
    *,
    weights: StrPath | None = None,
) -> NDArray[np.float32]:
    """A pretrained network's features, `N×D`, with a row for each of the dataset's samples. They are cached.

    Args:
        data: A dataset, or what `open_dataset` takes. Labels are not needed. A broken picture is an error.
        backbone: A built-in one, any timm model, or a plugin's.
        weights: A file or folder of downloaded weights, as in `Trainer`.
    """
    chosen, dataset = look_up(backbone), data if isinstance(data, ImageDataset) else open_dataset(data)
    extractor = Extractor(chosen, chosen.preset.plain(), None if weights is None else Path(weights))
    pictures = read_without_labels(dataset, extractor.stored)
    if len(pictures) < len(dataset):
        raise ImageError(f"{pictures.dataset.problems[-1]} To leave out such pictures, pass dataset.readable().")
    return next(iter(extractor.features(pictures).values()))[range(len(pictures))].astype(np.float32)


def read_without_labels(dataset: ImageDataset[Any], preset: Preset | None) -> DecodedImages:
    """Every readable picture, even one that reading would leave out for having no label, or two."""
    hidden = dataset.subset([])
    hidden.samples = [replace(sample, label=None, tags=None) for sample in dataset.samples]
    place = {id(sample): at for at, sample in enumerate(hidden.samples)}
    pictures = read_pictures(hidden, preset)
    problems = pictures.dataset.problems[len(dataset.problems) :]
    return replace(pictures, dataset=dataset.subset([place[id(each)] for each in pictures.dataset.samples], problems))
