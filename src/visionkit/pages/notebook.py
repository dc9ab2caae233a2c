"""HTML fragments for `_repr_html_`. Their style reaches nothing else in the notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from PIL import Image

from visionkit.pages.render import render

if TYPE_CHECKING:
    from visionkit.metrics.evaluation import Evaluation


def gallery_html(title: str, facts: Mapping[str, str], pictures: Sequence[tuple[Image.Image, str]]) -> str:
    """A heading, a list of facts, and pictures with their captions."""
    return render("gallery.html", title=title, facts=facts, pictures=pictures)


def evaluation_html(evaluation: Evaluation) -> str:
    return render("evaluation.html", evaluation=evaluation)
