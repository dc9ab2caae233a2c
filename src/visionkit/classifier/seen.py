"""Which pictures a model has met, kept in a form in which no picture can be seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import DecodedImages, content_digests
from visionkit.runtime.onnx_model import Weights


def record_seen(fitted: DecodedImages, held: DecodedImages) -> Weights:
    trained_on = _marks(fitted.digests)
    return {"fitted": np.sort(trained_on), "held_out": np.setdiff1d(_marks(held.digests), trained_on)}


def seen_caveat(seen: Weights, dataset: ImageDataset[Any]) -> str:
    """Say so if the model has met these very files."""
    marks = _marks(content_digests(dataset))
    notes = [
        f"{count:,} of these pictures were {use}"
        for role, use in (("fitted", "trained on"), ("held_out", "used to choose and calibrate the model"))
        if (count := np.isin(marks, seen.get(role, marks[:0])).sum())
    ]
    return f"{', and '.join(notes)}, so the score flatters it." if notes else ""


def _marks(digests: list[str]) -> NDArray[np.int64]:
    """Short forms of content digests: enough to recognise a file, and nothing to rebuild it from."""
    return np.array([int(digest[:15], 16) for digest in digests], np.int64)
