"""Where a model looked: hide each part of the picture, then show it alone, and compare the evidence.

This needs only the model's answers, so it is the same for every kind of network.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.outputs import OutputKind
from visionkit.base.threads import map_in_threads
from visionkit.classifier.inputs import Input
from visionkit.classifier.predictor import Predictor
from visionkit.core.samples import ImageSource
from visionkit.errors import SettingsError
from visionkit.metrics.evaluation import class_index

HEAT_MAP = OutputKind("a heat map", (".png",))


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A heat map for one picture.

    Attributes:
        image: The part of the picture that the network sees.
        heat: A small 2-D array over `image`, from 0 to 1: how much each place speaks for `label`.
        label: The class explained.
    """

    image: Image.Image
    heat: NDArray[np.float32]
    label: str

    def overlay(self) -> Image.Image:
        """The picture with the heat map laid over it."""
        from visionkit.pages.report import overlay

        return overlay(self.image, self.heat)

    def to_png(self) -> bytes:
        """`overlay`, as a file's bytes."""
        file = io.BytesIO()
        self.overlay().save(file, "PNG")
        return file.getvalue()

    _repr_png_ = to_png


def explain(model: Predictor, picture: ImageSource | Input, label: str | None, cells: int) -> Explanation:
    if not 3 <= cells <= 32:
        raise SettingsError(f"cells must be from 3 to 32, not {cells}.")
    image, preset, runtime = model.preparer.read(picture), model.card.preset, model.runtime
    prepared = model.preparer.prepare(image)
    if label is None:
        probabilities, _ = model.calibrated(runtime(prepared[None]))
        index = int((model.card.answers(probabilities) + probabilities).argmax())
    else:
        index = class_index(label, model.classes)

    def evidence(batch: NDArray[Any]) -> NDArray[Any]:
        logits = runtime(batch if preset else batch.transpose(0, 3, 1, 2).copy())["logits"]
        return model.card.task.evidence(logits, index)

    heat = _occlusion_heat(prepared if preset else prepared.transpose(1, 2, 0), evidence, cells)
    if preset and preset.fit in ("crop", "pad"):
        image = Image.fromarray(prepared[..., 0] if preset.grey else prepared).convert("RGB")
    return Explanation(image=image, heat=heat, label=model.classes[index])


def _occlusion_heat(
    picture: NDArray[Any], evidence: Callable[[NDArray[Any]], NDArray[Any]], cells: int
) -> NDArray[np.float32]:
    """`cells×cells` heat for an `H×W×C` picture, from each square of two by two cells."""
    rows, columns = (np.linspace(0, side, cells + 1).round().astype(int) for side in picture.shape[:2])
    fill = np.median(picture[::4, ::4], axis=(0, 1))

    def worth(corner: tuple[int, int]) -> float:
        row, column = corner
        square = np.s_[rows[row] : rows[row + 2], columns[column] : columns[column + 2]]
        hidden, alone = picture.copy(), np.full_like(picture, fill)
        hidden[square], alone[square] = fill, picture[square]
        without, by_itself = evidence(np.stack([hidden, alone]))
        # Hiding alone would miss an object of which any part is enough.
        return float(by_itself - without)

    corners = list(product(range(cells - 1), range(cells - 1)))
    worths = np.array(list(map_in_threads(worth, corners)))
    worths -= np.median(worths)
    total, cover = np.zeros((2, cells, cells), np.float32)
    for (row, column), value in zip(corners, worths, strict=True):
        total[row : row + 2, column : column + 2] += value
        cover[row : row + 2, column : column + 2] += 1
    heat = np.maximum(total / cover, 0)
    return np.asarray(heat / max(heat.max(), 1e-12), np.float32)
