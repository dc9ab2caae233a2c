"""Hold an export to the answers of `predict`."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.text import counted
from visionkit.classifier.inputs import Sources, inputs_of
from visionkit.classifier.predictor import Predictor
from visionkit.errors import DataError, ModelError

_MOST_CHECKED = 100
_DRAWN_SIZES = [(640, 480), (300, 500), (97, 61), (256, 256)] * 3
# The share of probability that may move, on average, since two resizers round differently.
_TOLERANCE = 0.03
_CLEAR_CHANGE = 0.25

Exported = Callable[[Image.Image], NDArray[Any]]
"""From a whole RGB picture to its probabilities."""


def require_agreement(model: Predictor, exported: Exported, pictures: Sources | None) -> str:
    """Raise a ModelError if the answers differ. Otherwise say, in a few words, on what they agree."""
    if pictures is not None:
        return _check(model, exported, pictures)
    with tempfile.TemporaryDirectory() as folder:
        # The user's loader reads the user's own kind of file.
        agreed = _check(replace(model, loader=None), exported, _drawn_files(Path(folder)))
    return f"{agreed}, drawn for the purpose"


def _check(model: Predictor, exported: Exported, pictures: Sources) -> str:
    listed = list(inputs_of(pictures))
    listed = listed[:: max(1, -(-len(listed) // _MOST_CHECKED))]
    expected, got = [], []
    for each, prediction in zip(listed, model.predict(listed), strict=True):
        if prediction.error is None:
            expected.append(list(prediction.probabilities.values()))
            got.append(exported(model.preparer.read(each, whole=True)))
    if not expected:
        raise DataError("None of the pictures for checking the export can be read.")
    ours, theirs = np.array(expected), np.array(got)
    same = (model.card.answers(ours) == model.card.answers(theirs)).all(axis=1)
    changes = np.abs(ours - theirs).max(axis=1)
    moved, clear = changes.mean(), changes > _CLEAR_CHANGE
    if not moved <= _TOLERANCE or (clear & ~same).mean() > 0.01:
        raise ModelError(
            f"The export disagrees with predict: {(~same).sum()} of {len(same)} pictures changed class, "
            f"and {moved:.1%} of the probability moved. Nothing was written."
        )
    return f"{same.sum()} of {counted(len(same), 'picture')}"


def _drawn_files(folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.png" for number in range(len(_DRAWN_SIZES))]
    for path, size in zip(paths, _DRAWN_SIZES, strict=True):
        patches = Image.fromarray(rng.integers(0, 256, (9, 12, 3), dtype=np.uint8))
        patches.resize(size, Image.Resampling.NEAREST).save(path, compress_level=1)
    return paths
