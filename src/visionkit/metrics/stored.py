"""An evaluation as arrays for a model's folder, with no picture's name in them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.cautions import Caution
from visionkit.core.task import Task
from visionkit.metrics.evaluation import Evaluation

_MOST_PROBABILITIES = 2_000_000  # 16 MB, which every `load` reads.


def to_arrays(evaluation: Evaluation) -> dict[str, NDArray[Any]]:
    kept, note = np.arange(evaluation.count), evaluation.note
    if evaluation.probabilities.size > _MOST_PROBABILITIES:
        count = _MOST_PROBABILITIES // len(evaluation.classes)
        kept = np.sort(np.random.default_rng(0).choice(kept, count, replace=False))
        note += f" This is a random sample of {evaluation.count:,} pictures, which scored {evaluation.score:.1%}."
    remarks = {
        "note": note.lstrip(),
        "measured": evaluation.measured,
        "independent_share": evaluation.independent_share,
        "cautions": [asdict(caution) for caution in evaluation.cautions],
    }
    return {
        "truth": evaluation.truth[kept],
        "probabilities": np.ascontiguousarray(evaluation.probabilities[kept]),
        "remarks": np.frombuffer(json.dumps(remarks).encode(), np.uint8),
    }


def from_arrays(
    arrays: Mapping[str, NDArray[Any]], classes: Sequence[str], task: Task, thresholds: Mapping[str, float]
) -> Evaluation:
    remarks = json.loads(arrays["remarks"].tobytes())
    return Evaluation(
        classes=classes,
        truth=arrays["truth"],
        probabilities=arrays["probabilities"],
        names=[f"picture {number}" for number in range(len(arrays["truth"]))],
        cautions=[Caution(**caution) for caution in remarks["cautions"]],
        note=remarks["note"],
        measured=remarks["measured"],
        independent_share=remarks["independent_share"],
        task=task,
        thresholds=thresholds,
    )
