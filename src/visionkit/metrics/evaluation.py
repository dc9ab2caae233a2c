"""Every score that follows from the true classes and the predicted probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.text import some_of
from visionkit.core.cautions import Caution, as_text
from visionkit.core.task import SINGLE_LABEL, Answers, Task
from visionkit.errors import DataError, ModelError, SettingsError
from visionkit.metrics.intervals import wilson
from visionkit.metrics.ranking import Curve
from visionkit.metrics.records import ClassScore, Confusion, Coverage, WrongAnswer
from visionkit.metrics.terminal import describe

FORMAT_VERSION = 1
_CALIBRATION_BINS = 10

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """How a classifier did on labelled pictures. Shares and accuracies run from 0 to 1.

    Attributes:
        classes: The class names, in output order.
        truth: For each of `N` pictures, the index of its class. For tags, `N×C` of 0 and 1.
        probabilities: `N×C`. Unless they are for tags, each row sums to 1.
        names: The name of each picture.
        left_out: `(name, reason)` for each picture that could not be scored.
        cautions: Reasons to doubt the score; empty where all is well. They are shown wherever the score is.
        note: How the pictures were used, and what the score covers.
        measured: False where there were so few pictures that the figures mean nothing. They are then not shown.
        independent_share: Below 1 where pictures come in bursts or groups, which each tell little more than one does.
        task: Whether a picture has one class or several tags.
        thresholds: By name, the probability from which a class is the answer.
    """

    classes: Sequence[str]
    truth: Integers
    probabilities: Floats
    names: Sequence[str]
    left_out: Sequence[tuple[str, str]] = ()
    cautions: Sequence[Caution] = ()
    note: str = ""
    measured: bool = True
    independent_share: float = 1.0
    task: Task = SINGLE_LABEL
    thresholds: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.count:
            cause = "".join(f" {name} was left out: {reason}" for name, reason in self.left_out[:1])
            raise DataError(f"There are no pictures to score.{cause}")
        if self.probabilities.shape != (self.count, len(self.classes)) or len(self.names) != self.count:
            raise SettingsError(
                f"{self.count} labels and {len(self.classes)} classes don't fit {len(self.names)} names and "
                f"probabilities of shape {self.probabilities.shape}. Give one name and one row per label."
            )
        if self.truth.min() < 0 or self.truth.max() >= max(2, len(self.classes)):
            raise SettingsError(f"truth must hold class indices from 0 to {len(self.classes) - 1}.")
        if not np.isfinite(self.probabilities).all():
            raise ModelError("The model gave probabilities that are not numbers. Train it again.")

    @property
    def caveat(self) -> str:
        """The cautions as one text."""
        return as_text(self.cautions)

    @property
    def headline(self) -> str:
        """The main scores in one line."""
        return str(self).partition("\n")[0]

    @property
    def count(self) -> int:
        """The number of pictures scored."""
        return len(self.truth)

    @cached_property
    def predicted(self) -> Integers:
        """For each picture, the answer, in the form of `truth`."""
        return self.task.encode([np.flatnonzero(row).tolist() for row in self.answers], len(self.classes))

    @cached_property
    def answers(self) -> Answers:
        """`N×C`: whether each picture was given each class."""
        return self.task.answers(self.probabilities, by_index(self.thresholds, self.classes))

    @cached_property
    def targets(self) -> Answers:
        """`N×C`: whether each picture has each class."""
        return self.task.targets(self.truth, len(self.classes)) > 0

    @property
    def accuracy(self) -> float:
        """The share of pictures whose answer is right. With tags, every tag must be."""
        return float(self._right.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% confidence interval of the accuracy."""
        return wilson(self.accuracy, max(1, round(self.count * self.independent_share)))

    @property
    def score(self) -> float:
        """The one figure to go by: the accuracy, or for tags the macro F1."""
        return float(getattr(self, self.task.main_score))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have pictures."""
        return _mean(each.recall for each in self.per_class.values()) or 0.0

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that have pictures."""
        return _mean(each.f1 for each in self.per_class.values()) or 0.0

    @property
    def roc_auc(self) -> float | None:
        """The mean area under the classes' ROC curves. None unless some class has pictures with it and without."""
        return _mean(each.roc_auc for each in self.per_class.values())

    @property
    def mean_average_precision(self) -> float | None:
        """The mean area under the classes' precision-recall curves. None where `roc_auc` is."""
        return _mean(each.average_precision for each in self.per_class.values())

    @property
    def average_precision(self) -> float | None:
        """The same as `mean_average_precision`. Each class's own is in `per_class`."""
        return self.mean_average_precision

    def curve(self, label: str) -> Curve | None:
        """The recall, precision and false alarms of a class at every threshold. None without pictures of both kinds."""
        index = class_index(label, self.classes)
        present = self.targets[:, index]
        return Curve.of(self.probabilities[:, index], present) if 0 < present.sum() < self.count else None

    def top_k(self, k: int) -> float:
        """The share of the true classes or tags that are among their picture's `k` likeliest."""
        if k < 1:
            raise SettingsError(f"k must be 1 or more, not {k}.")
        likeliest = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]
        return float(np.take_along_axis(self.targets, likeliest, axis=1).sum() / max(1, self.targets.sum()))

    @property
    def loss(self) -> float:
        """Mean cross-entropy, in nats."""
        return abs(float(self.task.losses(self.probabilities.astype(float), self.truth).mean()))

    @property
    def calibration_error(self) -> float:
        """The mean gap between stated probability and how often it came true, over ten bins of equal width."""
        claims = self.task.claims(self.probabilities, self.answers)
        stated = self.probabilities[claims].astype(float)
        bins = np.digitize(stated, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS, right=True)
        return float(np.abs(np.bincount(bins, stated - self.targets[claims])).sum() / len(stated))

    @cached_property
    def confusion(self) -> Integers:
        """`C×C` counts: a row for each true class, a column for each predicted one.

        Off the diagonal, tags count the pictures in which the row's was missed and the column's wrongly given.
        """
        true, given = self.targets[~self._right], self.answers[~self._right]
        mixed_up = (true & ~given).T.astype(np.float32) @ (given & ~true).astype(np.float32)
        return np.asarray(mixed_up.astype(np.int64) + np.diag((self.targets & self.answers).sum(axis=0)))

    @cached_property
    def per_class(self) -> dict[str, ClassScore]:
        """Each class's scores, in output order."""
        counts = np.stack([self.targets & self.answers, self.answers, self.targets]).sum(axis=1).T.tolist()
        scores = {}
        for name, (right, answered, support) in zip(self.classes, counts, strict=True):
            curve = self.curve(name)
            scores[name] = ClassScore(
                precision=right / answered if answered else None,
                recall=right / support if support else None,
                f1=2 * right / (answered + support) if support else None,
                support=support,
                false_alarms=(answered - right) / (self.count - support) if support < self.count else None,
                roc_auc=curve.roc_auc if curve else None,
                average_precision=curve.average_precision if curve else None,
                threshold=self.thresholds.get(name),
            )
        return scores

    def weakest_classes(self, n: int | None = 10) -> list[str]:
        """The `n` tested classes of lowest F1, lowest first. `None` gives all."""
        f1 = {name: score.f1 for name, score in self.per_class.items() if score.f1 is not None}
        return sorted(f1, key=f1.__getitem__)[:n]

    def telling_curves(self, n: int) -> dict[str, Curve]:
        """The curves of the `n` classes of lowest average precision. Of two classes, only the rarer's says anything."""
        areas = {name: score.average_precision for name, score in self.per_class.items() if score.average_precision}
        names = sorted(areas, key=areas.__getitem__)[:n]
        if len(self.classes) == 2 and (self.targets.sum(axis=1) == 1).all():
            names = sorted(areas, key=lambda name: (name not in self.thresholds, self.per_class[name].support))[:1]
        return {name: curve for name in names if (curve := self.curve(name))}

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
                truth=self._caption(self.targets[index]),
                predicted=self._caption(self.answers[index]),
                at_fault=self._at_fault(index),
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
            "task": self.task.name,
            "measured": self.measured,
            "accuracy": self.accuracy,
            "count": self.count,
            "cautions": [asdict(caution) for caution in self.cautions],
            "caveat": self.caveat,
            "note": self.note,
            "interval": list(self.interval),
            "balanced_accuracy": self.balanced_accuracy,
            "macro_f1": self.macro_f1,
            "mean_average_precision": self.mean_average_precision,
            "average_precision": self.average_precision,
            "roc_auc": self.roc_auc,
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
        score = f"{self.task.main_score}={self.score:.4f}, " if self.measured else ""
        caveat = f", caveat={self.caveat!r}" if self.caveat else ""
        return f"Evaluation({score}count={self.count}{caveat})"

    def _repr_html_(self) -> str:
        from visionkit.pages.render import render

        return render("evaluation.html", evaluation=self)

    def _caption(self, given: Answers) -> str:
        return ", ".join(sorted(compress(self.classes, given))) or "no tag"

    def _at_fault(self, index: int) -> str:
        given, true = self.answers[index], self.targets[index]
        return self.classes[int(np.where(given != true, given + self.probabilities[index], -1).argmax())]

    @cached_property
    def _right(self) -> NDArray[np.bool_]:
        return np.asarray((self.answers == self.targets).all(axis=1))

    @cached_property
    def _confidence(self) -> Floats:
        return self.task.confidence(self.probabilities, self.answers)

    @cached_property
    def _surest_first(self) -> Integers:
        return np.argsort(-self._confidence, kind="stable")


def class_index(label: str, classes: Sequence[str]) -> int:
    if label not in classes:
        raise SettingsError(f"The model has no class {label!r}. It has {some_of(map(repr, classes), 12)}.")
    return classes.index(label)


def by_index(thresholds: Mapping[str, float], classes: Sequence[str]) -> dict[int, float]:
    return {class_index(name, classes): value for name, value in thresholds.items()}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
