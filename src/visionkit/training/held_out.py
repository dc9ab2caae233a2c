"""Keep held-out pictures out of training, and trained-on pictures out of validation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.progress import say
from visionkit.base.text import counted
from visionkit.classifier.model import Classifier
from visionkit.classifier.seen import recognised
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import DecodedImages
from visionkit.errors import DataError


def training_part(data: ImageDataset[Any]) -> ImageDataset[Any]:
    """The pictures that the layout doesn't keep for validation or testing."""
    indices = [at for at, sample in enumerate(data.samples) if sample.split not in ("val", "test")]
    if len(data) and not indices:
        raise DataError(
            f"{data.origin} has only {' and '.join(data.splits)} pictures, which are never trained on. Add a train "
            "split. To train on these after all, open their own folder, or pass dataset.pooled()."
        )
    return data.subset(indices)


def without(train: ImageDataset[Any], val: ImageDataset[Any]) -> ImageDataset[Any]:
    """The training set, less the very files or objects that `val` holds."""
    held = {_identity(sample): sample for sample in val.samples}
    kept = []
    for at, sample in enumerate(train.samples):
        if (twin := held.get(_identity(sample))) is None:
            kept.append(at)
        elif twin.labels != sample.labels:
            raise DataError(
                f"{sample.path or sample.name} is {sample.caption!r} in {train.origin} and {twin.caption!r} in "
                f"{val.origin}. If the two mean different pictures, give each set its own folder of pictures "
                "(images=, or --images and --val-images)."
            )
    if len(train) and not kept:
        raise DataError(
            f"Every picture of {train.origin} is in the validation set too, so none is left to train on. "
            "Leave the validation set out, and training holds pictures out by itself."
        )
    if shared := len(train) - len(kept):
        say(f"Not training on {counted(shared, 'picture')} that the validation set holds too.")
    return train.subset(kept)


def fitted_before(earlier: Classifier | None, pictures: DecodedImages) -> NDArray[np.bool_]:
    """Which pictures `earlier` or an ancestor trained on, themselves or through a copy or their group."""
    if earlier is None:
        return np.zeros(len(pictures), bool)
    return np.isin(pictures.groups, pictures.groups[recognised(earlier.seen, pictures)["fitted"]])


def _identity(sample: Sample) -> object:
    """A file is the same under any of its names."""
    if sample.path is None:
        return id(sample.picture)
    try:
        status = sample.path.stat()
    except OSError:
        return sample.path
    return (status.st_dev, status.st_ino) if status.st_ino else sample.path
