"""How well one class's probability ranks its own pictures above the others."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from visionkit.metrics.records import OperatingPoint

Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve:
    """One class at every threshold, from the highest down: its ROC curve and its precision-recall curve.

    Attributes:
        thresholds: The class is answered from this probability up.
        recall: The share of its pictures that are then found.
        precision: The share of those answers that are right.
        false_alarms: The share of the other pictures that are taken for it.
    """

    thresholds: Floats
    recall: Floats
    precision: Floats
    false_alarms: Floats

    @classmethod
    def of(cls, scores: NDArray[Any], present: NDArray[np.bool_]) -> Self:
        """There must be pictures with the class, and pictures without."""
        order = np.argsort(-scores, kind="stable")
        ordered = scores[order].astype(float)
        # A threshold can't part pictures of equal probability.
        ends = np.flatnonzero(np.append(ordered[1:] < ordered[:-1], True))
        found, answered = present[order].cumsum()[ends], ends + 1
        return cls(
            thresholds=ordered[ends],
            recall=found / found[-1],
            precision=found / answered,
            false_alarms=(answered - found) / (answered - found)[-1],
        )

    @property
    def roc_auc(self) -> float:
        heights = (self.recall + np.append(0, self.recall[:-1])) / 2
        return float(np.average(heights, weights=np.diff(self.false_alarms, prepend=0)))

    @property
    def average_precision(self) -> float:
        return float(np.average(self.precision, weights=np.diff(self.recall, prepend=0)))

    @property
    def roc_points(self) -> list[tuple[float, float]]:
        """`(false alarms, recall)`, to draw."""
        return [(0, 0), *zip(self.false_alarms.tolist(), self.recall.tolist(), strict=True)]

    @property
    def precision_points(self) -> list[tuple[float, float]]:
        """`(recall, precision)`, to draw."""
        return [(0, self.precision[0]), *zip(self.recall.tolist(), self.precision.tolist(), strict=True)]

    def for_recall(self, recall: float) -> OperatingPoint:
        """The fewest false alarms at which this share is found, and whatever more is found at that price."""
        price = self.false_alarms[(self.recall >= recall).argmax()]
        return self._point(int(np.flatnonzero(self.false_alarms == price)[-1]))

    def for_precision(self, precision: float) -> OperatingPoint | None:
        """The most that can be found at this precision, if it can be had."""
        recall = np.where(self.precision >= precision, self.recall, 0)
        return self._point(int(recall.argmax())) if recall.any() else None

    def _point(self, at: int) -> OperatingPoint:
        # Midway to the next picture, so that rounding can't move either across.
        below = self.thresholds[at + 1] if at + 1 < len(self.thresholds) else 0
        return OperatingPoint(
            threshold=float(self.thresholds[at] + below) / 2,
            recall=float(self.recall[at]),
            precision=float(self.precision[at]),
            false_alarms=float(self.false_alarms[at]),
        )
