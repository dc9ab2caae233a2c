"""Gather what the report shows."""

import time
from datetime import date
from pathlib import Path
from typing import Any

from visionkit.base.text import counted
from visionkit.classifier.explaining import explain
from visionkit.classifier.inputs import inputs_of
from visionkit.classifier.predictor import Predictor
from visionkit.data.dataset import ImageDataset
from visionkit.errors import ImageError
from visionkit.heads.familiarity import FALSE_ALARMS, FEWEST_HELD_OUT
from visionkit.metrics.evaluation import Evaluation
from visionkit.metrics.report import write_report
from visionkit.metrics.verdict import verdict
from visionkit.pages.report import EVALUATION_REPORT, TRAINING_REPORT, Mistake

_MISTAKES = 6
_CELLS = 5
PREDICTIONS_A_HEAT_MAP = 2 * (_CELLS - 1) ** 2 + 1
# With a large backbone one map takes seconds, so no further one is begun after this long.
SECONDS_FOR_HEAT_MAPS = 1.5

NO_THRESHOLD = f"Unfamiliar pictures can't be flagged: that takes at least {FEWEST_HELD_OUT} held-out pictures."


def write_model_report(
    path: Path,
    model: Predictor,
    evaluation: Evaluation | None,
    scored: ImageDataset[Any],
    trained_on: ImageDataset[Any] | None = None,
    *,
    tried_best: bool = False,
) -> None:
    """`scored` holds the evaluation's pictures, in its order."""
    mistakes, started = [], time.monotonic()
    for wrong in evaluation.worst_errors(_MISTAKES) if evaluation and evaluation.measured else []:
        if wrong.index >= len(scored):  # A picture that only an earlier model had.
            continue
        picture = next(inputs_of(scored.subset([wrong.index])))
        answer = {name: getattr(wrong, name) for name in ("name", "truth", "predicted", "probability")}
        try:
            if time.monotonic() - started > SECONDS_FOR_HEAT_MAPS:
                mistakes.append(Mistake(image=model.preparer.read(picture), heat=None, **answer))
                continue
            shown = explain(model, picture, wrong.at_fault, _CELLS)
        except ImageError:  # The file has gone since it was scored.
            continue
        # A head has since been fitted on its out-of-fold errors.
        now = model.predict([picture])[0].caption or wrong.predicted
        mistakes.append(Mistake(image=shown.image, heat=shown.heat, explained=shown.label, now=now, **answer))
    channels, height, width = model.card.input_shape
    threshold = f"Flagged, with about {FALSE_ALARMS:.0%} false alarms."
    data = trained_on or scored
    origin, size = data.origin, counted(len(data), "picture")
    write_report(
        path,
        kind=TRAINING_REPORT if trained_on else EVALUATION_REPORT,
        evaluation=evaluation,
        verdict=verdict(
            evaluation, data=origin, model=model.folder, in_training=bool(trained_on), tried_best=tried_best
        ),
        subject=f"{'Trained' if trained_on else 'Scored'} on {origin} ({size}), {date.today().isoformat()}",
        recipe=model.card.recipe,
        facts={
            "Network": model.card.architecture,
            "Input": f"{height}×{width} pixels, {'grey' if channels == 1 else 'colour'}",
            "Unfamiliar pictures": threshold if model.familiarity else NO_THRESHOLD,
        },
        class_counts=trained_on.class_counts if trained_on else {},
        left_out=[(problem.name, problem.reason) for problem in trained_on.problems] if trained_on else [],
        history=model.history,
        mistakes=mistakes,
    )
