"""The kinds of report, and the pictures in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from visionkit.pages.render import page_kind, shrunk

Heat = NDArray[np.floating[Any]]

TRAINING_REPORT = page_kind("a training report", "<h1>Training report</h1>")
EVALUATION_REPORT = page_kind("an evaluation report", "<h1>Evaluation</h1>")


@dataclass(frozen=True, kw_only=True, eq=False)
class Mistake:
    """A wrong answer to show. `heat` is as `overlay` takes it, and shows what speaks for `explained`.

    `probability` is that of `predicted`. `now` is the finished model's answer, which differs if it has since learned
    from this picture.
    """

    image: Image.Image
    heat: Heat | None
    name: str
    truth: str
    predicted: str
    probability: float
    explained: str = ""
    now: str = ""

    @property
    def changed(self) -> bool:
        return self.now not in ("", self.predicted)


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


def views(mistake: Mistake) -> dict[str, Image.Image]:
    picture = shrunk(mistake.image)
    if mistake.heat is None:
        return {"The picture": picture}
    return {"The picture": picture, f"What speaks for {mistake.explained}": overlay(picture, mistake.heat)}
