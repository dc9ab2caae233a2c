"""An evaluation as arrays for a model's folder, with no picture's name in them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.metrics.evaluation import Evaluation

_MOST_PROBABILITIES = 2_000_000  # 16 MB, which every `load` reads.


def to_arrays(evaluation: Evaluation) -> dict[str, NDArray[Any]]:
    kept, caveat = np.arange(evaluation.count), evaluation.caveat
    if evaluation.probabilities.size > _MOST_PROBABILITIES:
        count = _MOST_PROBABILITIES // len(evaluation.classes)
        kept = np.sort(np.random.default_rng(0).choice(kept, count, replace=False))
        caveat += f" This is a random sample of {evaluation.count:,} pictures, which scored {evaluation.accuracy:.1%}."
    return {
        "truth": evaluation.truth[kept],
        "probabilities": np.ascontiguousarray(evaluation.probabilities[kept]),
        "caveat": np.frombuffer(caveat.lstrip().encode(errors="backslashreplace"), np.uint8),
    }


def from_arrays(arrays: Mapping[str, NDArray[Any]], classes: Sequence[str]) -> Evaluation:
    return Evaluation(
        classes=classes,
        truth=arrays["truth"],
        probabilities=arrays["probabilities"],
        names=[f"picture {number}" for number in range(len(arrays["truth"]))],
        caveat=arrays["caveat"].tobytes().decode(),
    )
