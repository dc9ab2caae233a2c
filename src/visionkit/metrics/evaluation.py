"""Every score that follows from the true classes and the predicted probabilities."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.cautions import Caution, as_text
from visionkit.errors import DataError, ModelError, SettingsError
from visionkit.metrics.records import ClassScore, Confusion, Coverage, WrongAnswer
from visionkit.metrics.terminal import describe

FORMAT_VERSION = 1
_CALIBRATION_BINS = 10
_Z_95 = 1.959963984540054

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """How a classifier did on labelled pictures. Shares and accuracies run from 0 to 1.

    Attributes:
        classes: The class names, in output order.
        truth: For each of `N` pictures, the index of its class.
        probabilities: `N×C`; each row sums to 1.
        names: The name of each picture.
        left_out: `(name, reason)` for each picture that could not be scored.
        cautions: Reasons to doubt the score; empty where all is well. They are shown wherever the score is.
        note: How the pictures were used, and what the score covers.
    """

    classes: Sequence[str]
    truth: Integers
    probabilities: Floats
    names: Sequence[str]
    left_out: Sequence[tuple[str, str]] = ()
    cautions: Sequence[Caution] = ()
    note: str = ""

    def __post_init__(self) -> None:
        if not self.count:
            cause = "".join(f" {name} was left out: {reason}" for name, reason in self.left_out[:1])
            raise DataError(f"There are no pictures to score.{cause}")
        if self.probabilities.shape != (self.count, len(self.classes)) or len(self.names) != self.count:
            raise SettingsError(
                f"{self.count} labels and {len(self.classes)} classes don't fit {len(self.names)} names and "
                f"probabilities of shape {self.probabilities.shape}. Give one name and one row per label."
            )
        if self.truth.min() < 0 or self.truth.max() >= len(self.classes):
            raise SettingsError(f"truth must hold class indices from 0 to {len(self.classes) - 1}.")
        if not np.isfinite(self.probabilities).all():
            raise ModelError("The model gave probabilities that are not numbers. Train it again.")

    @property
    def caveat(self) -> str:
        """The cautions as one text."""
        return as_text(self.cautions)

    @property
    def count(self) -> int:
        """The number of pictures scored."""
        return len(self.truth)

    @cached_property
    def predicted(self) -> Integers:
        """For each picture, the index of its likeliest class."""
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def accuracy(self) -> float:
        """The share of pictures whose likeliest class is the true one."""
        return float(self._right.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% confidence interval of the accuracy."""
        accuracy, weight = self.accuracy, _Z_95**2 / self.count
        centre = (accuracy + weight / 2) / (1 + weight)
        reach = math.sqrt(weight * accuracy * (1 - accuracy) + weight**2 / 4) / (1 + weight)
        # Rounding must not push an end past 0, 1 or the accuracy itself.
        return min(accuracy, max(0.0, centre - reach)), max(accuracy, min(1.0, centre + reach))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have pictures."""
        return float(np.mean([each.recall for each in self.per_class.values() if each.recall is not None]))

    def top_k(self, k: int) -> float:
        """The share of pictures whose true class is among the `k` likeliest."""
        if k < 1:
            raise SettingsError(f"k must be 1 or more, not {k}.")
        likeliest = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]
        return float((likeliest == self.truth[:, None]).any(axis=1).mean())

    @property
    def loss(self) -> float:
        """Mean cross-entropy, in nats."""
        of_truth = self.probabilities[np.arange(self.count), self.truth].astype(float)
        return float(np.log(1 / of_truth.clip(np.finfo(float).eps, 1)).mean())

    @property
    def calibration_error(self) -> float:
        """The mean gap between stated probability and accuracy, over ten bins of equal width."""
        inner_edges = np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
        bins = np.digitize(self._confidence, inner_edges, right=True)
        return float(np.abs(np.bincount(bins, self._confidence - self._right)).sum() / self.count)

    @cached_property
    def confusion(self) -> Integers:
        """`C×C` counts: a row for each true class, a column for each predicted one."""
        counts = np.zeros((len(self.classes), len(self.classes)), np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    @cached_property
    def per_class(self) -> dict[str, ClassScore]:
        """Each class's scores, in output order."""
        counts = np.stack([self.confusion.diagonal(), self.confusion.sum(0), self.confusion.sum(1)], axis=1)
        return {
            name: ClassScore(
                precision=right / answered if answered else None,
                recall=right / support if support else None,
                f1=2 * right / (answered + support) if support else None,
                support=support,
            )
            for name, (right, answered, support) in zip(self.classes, counts.tolist(), strict=True)
        }

    def weakest_classes(self, n: int | None = 10) -> list[str]:
        """The `n` tested classes of lowest F1, lowest first. `None` gives all."""
        f1 = {name: score.f1 for name, score in self.per_class.items() if score.f1 is not None}
        return sorted(f1, key=f1.__getitem__)[:n]

    def most_confused(self, n: int | None = 10) -> list[Confusion]:
        """The `n` commonest kinds of wrong answer, commonest first. `None` gives all."""
        pairs = [
            Confusion(truth=self.classes[row], predicted=self.classes[column], count=int(self.confusion[row, column]))
            for row, column in np.argwhere(self.confusion).tolist()
            if row != column
        ]
        return sorted(pairs, key=lambda pair: -pair.count)[:n]

    def confusion_among(self, n: int) -> tuple[list[str], Integers]:
        """The names and the part of `confusion` for the `n` classes in the most confused pairs."""
        paired = [name for pair in self.most_confused(None) for name in (pair.truth, pair.predicted)]
        chosen = set(list(dict.fromkeys([*paired, *self.classes]))[:n])
        kept = [index for index, name in enumerate(self.classes) if name in chosen]
        return [self.classes[index] for index in kept], self.confusion[np.ix_(kept, kept)]

    def worst_errors(self, n: int | None = 10) -> list[WrongAnswer]:
        """The `n` wrong answers that were given the highest probability. `None` gives all."""
        return [
            WrongAnswer(
                index=index,
                name=self.names[index],
                truth=self.classes[self.truth[index]],
                predicted=self.classes[self.predicted[index]],
                probability=float(self._confidence[index]),
            )
            for index in self._surest_first[~self._right[self._surest_first]][:n].tolist()
        ]

    @cached_property
    def coverage_curve(self) -> list[Coverage]:
        """The share answered and its accuracy at every threshold, from the highest down."""
        confidence = self._confidence[self._surest_first]
        answered = np.arange(1, self.count + 1)
        accuracy = self._right[self._surest_first].cumsum() / answered
        points = np.stack([answered / self.count, confidence, accuracy], axis=1)
        # A threshold can't part pictures of equal probability.
        last_of_equals = np.append(confidence[1:] < confidence[:-1], True)
        return [Coverage(share=s, threshold=t, accuracy=a) for s, t, a in points[last_of_equals].tolist()]

    def coverage(self, accuracy: float) -> Coverage:
        """The largest share that can be answered at `accuracy`, by leaving the least sure to a person.

        The threshold is chosen on these pictures, so expect a little less of it on others.
        """
        if not 0 <= accuracy <= 1:
            raise SettingsError(f"accuracy must be from 0 to 1, such as 0.95, not {accuracy}.")
        enough = (point for point in reversed(self.coverage_curve) if (point.accuracy or 0) >= accuracy)
        return next(enough, Coverage(share=0.0, threshold=None, accuracy=None))

    def to_dict(self) -> dict[str, Any]:
        """The scores as plain data for JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "accuracy": self.accuracy,
            "count": self.count,
            "cautions": [asdict(caution) for caution in self.cautions],
            "caveat": self.caveat,
            "note": self.note,
            "interval": list(self.interval),
            "balanced_accuracy": self.balanced_accuracy,
            "top_k": {str(k): self.top_k(k) for k in (2, 3, 5) if k < len(self.classes)},
            "loss": self.loss,
            "calibration_error": self.calibration_error,
            "coverage": {str(level): asdict(self.coverage(level)) for level in (0.9, 0.95, 0.99)},
            "per_class": {name: asdict(score) for name, score in self.per_class.items()},
            "most_confused": [asdict(pair) for pair in self.most_confused(None)],
            "worst_errors": [asdict(error) for error in self.worst_errors()],
            "left_out": [{"name": name, "reason": reason} for name, reason in self.left_out],
        }

    def __str__(self) -> str:
        return describe(self.to_dict())

    def __repr__(self) -> str:
        caveat = f", caveat={self.caveat!r}" if self.caveat else ""
        return f"Evaluation(accuracy={self.accuracy:.4f}, count={self.count}{caveat})"

    def _repr_html_(self) -> str:
        from visionkit.pages.render import render

        return render("evaluation.html", evaluation=self)

    @cached_property
    def _right(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.truth)

    @cached_property
    def _confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1), float)

    @cached_property
    def _surest_first(self) -> Integers:
        return np.argsort(-self._confidence, kind="stable")
