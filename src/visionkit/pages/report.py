"""The one page that says what a model was trained on, how well it does, and where it goes wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from visionkit.base.files import StrPath
from visionkit.base.outputs import write_output
from visionkit.pages.charts import coverage_chart, history_charts
from visionkit.pages.render import page_kind, render, shrunk

if TYPE_CHECKING:
    from visionkit.metrics.evaluation import Evaluation
    from visionkit.metrics.history import History

Heat = NDArray[np.floating[Any]]

TRAINING_REPORT = page_kind("a training report", "<h1>Training report</h1>")
EVALUATION_REPORT = page_kind("an evaluation report", "<h1>Evaluation</h1>")


@dataclass(frozen=True, kw_only=True, eq=False)
class Mistake:
    """A wrong answer to show. `heat` is as `overlay` takes it, and `probability` is that of `predicted`."""

    image: Image.Image
    heat: Heat | None
    name: str
    truth: str
    predicted: str
    probability: float


def overlay(image: Image.Image, heat: Heat) -> Image.Image:
    """The picture, glowing yellow where the model looked and dark blue elsewhere.

    Args:
        image: The picture.
        heat: 2-D, from 0 to 1, covering the whole picture at any resolution.
    """
    levels = Image.fromarray((np.nan_to_num(heat).clip(0, 1) * 255).astype(np.uint8))
    smooth = levels.resize(image.size, Image.Resampling.BICUBIC)
    colours = ImageOps.colorize(smooth, black="#0b0b45", mid="#d6336c", white="#fff23d")
    # In grey, so that the picture's own reds and yellows aren't taken for heat.
    return Image.blend(image.convert("L").convert("RGB"), colours, 0.6)


def write_report(
    path: StrPath,
    *,
    title: str,
    evaluation: Evaluation | None,
    recipe: str,
    facts: Mapping[str, str],
    class_counts: Mapping[str, int],
    left_out: Sequence[tuple[str, str]],
    history: History,
    mistakes: Sequence[Mistake],
) -> Path:
    """Write the report as one HTML file that needs no other. Sections with nothing to show are left off.

    Args:
        path: The file to write.
        title: The page's heading.
        evaluation: The scores, or `None` if no pictures were held out.
        recipe: How the model was made, in a sentence or two.
        facts: Labels and values to list under the recipe.
        class_counts: The number of training pictures of each class.
        left_out: `(name, reason)` for pictures that were not used. The evaluation's own are added.
        history: The source of the training curves.
        mistakes: The wrong answers to show, worst first.
    """
    page = render(
        "report.html",
        title=title,
        evaluation=evaluation,
        recipe=recipe,
        facts=facts,
        class_counts=class_counts,
        left_out=list(dict.fromkeys(map(tuple, [*left_out, *(evaluation.left_out if evaluation else ())]))),
        curves=history_charts(history),
        coverage=coverage_chart(evaluation) if evaluation else None,
        mistakes=[(each, _views(each)) for each in mistakes],
    )
    return write_output(path, TRAINING_REPORT if title == "Training report" else EVALUATION_REPORT, page)


def _views(mistake: Mistake) -> dict[str, Image.Image]:
    picture = shrunk(mistake.image)
    if mistake.heat is None:
        return {"The picture": picture}
    return {"The picture": picture, "Where the model looked": overlay(picture, mistake.heat)}
