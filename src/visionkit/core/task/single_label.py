"""One class for each picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.text import did_you_mean
from visionkit.core.calibration import fit_temperature, softmax
from visionkit.core.correction import Correction, boost_rare_classes
from visionkit.core.task.base import Answers, Array, Balance, Task, Thresholds
from visionkit.errors import DataError, SettingsError

if TYPE_CHECKING:
    from torch import Tensor

    from visionkit.runtime.graph import Graph


class SingleLabel(Task):
    """Each picture has one class, and a label is its index."""

    name, multi_label, main_score, activation = "single-label", False, "accuracy", "Softmax"

    def encode(self, indices: Sequence[Sequence[int]], classes: int) -> NDArray[np.int64]:
        if several := sum(len(each) > 1 for each in indices):
            raise DataError(
                f"{several:,} of the pictures have several tags, but this model gives each picture one class. "
                "Train on data with tags, or give each picture one label."
            )
        return np.array([each[0] if each else -1 for each in indices], np.int64)

    def named(self, names: Sequence[str]) -> dict[str, Any]:
        return {"label": names[0]}

    def answers(self, probabilities: Array, thresholds: Thresholds) -> Answers:
        least, reward = self._rewards(thresholds, probabilities.shape[1])
        scores = probabilities + np.where(probabilities >= least, reward, -2)
        return self.targets(scores.argmax(axis=1), len(least)) > 0

    def add_answers(self, graph: Graph, probabilities: str, thresholds: Thresholds, classes: int) -> str:
        least, reward = (each.astype(np.float32) for each in self._rewards(thresholds, classes))
        added = graph.op("Where", graph.op("GreaterOrEqual", probabilities, least), reward, -2.0)
        return graph.op("Greater", graph.op("Hardmax", graph.op("Add", probabilities, added)), 0.5)

    @staticmethod
    def _rewards(thresholds: Thresholds, classes: int) -> tuple[Array, Array]:
        """A class that reaches its threshold goes before all others, and one that doesn't after them."""
        least, reward = np.zeros((2, classes))
        least[list(thresholds)] = list(thresholds.values())
        reward[list(thresholds)] = 2 * np.arange(len(thresholds), 0, -1)
        return least, reward

    def fit_thresholds(self, probabilities: Array, labels: Array) -> Thresholds:
        return {}

    def confidence(self, probabilities: Array, answers: Answers) -> NDArray[np.float64]:
        return np.asarray(probabilities[answers], float)

    def claims(self, probabilities: Array, answers: Answers) -> Answers:
        return answers

    def evidence(self, logits: Array, index: int) -> Array:
        return np.asarray(logits[:, index] - logits.mean(axis=1))

    def softened(self, logits: Array, divisors: Array) -> Array:
        return np.asarray(logits / divisors)

    def add_softened(self, graph: Graph, logits: str, divisors: str) -> str:
        return graph.op("Div", logits, divisors)

    def targets(self, labels: Array, classes: int) -> NDArray[np.float32]:
        return np.asarray(labels[:, None] == np.arange(classes), np.float32)

    def strata(self, labels: Array) -> NDArray[np.int64]:
        return labels

    def probabilities(self, logits: Array) -> NDArray[np.float64]:
        return softmax(logits)

    def decide(self, logits: Array) -> Array:
        return np.asarray(logits.argmax(axis=1))

    def correct(self, logits: Array, labels: Array) -> NDArray[np.bool_]:
        return np.asarray(self.decide(logits) == labels)

    def losses(self, probabilities: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)))

    def training_losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        import torch.nn.functional as F

        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)

    def squared_errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        import torch.nn.functional as F

        return (logits.softmax(1) - F.one_hot(labels, logits.shape[1])).square().mean(1)

    def label_weights(self, class_weights: Tensor, labels: Tensor) -> Tensor:
        return class_weights[labels]

    def torch_targets(self, labels: Tensor) -> Tensor:
        return labels

    def target_counts(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.int64]:
        counts = np.bincount(labels, minlength=len(classes))
        if not isinstance(balance, Mapping):
            return counts if balance is None else np.where(counts, counts.max(), 0)
        for name, count in balance.items():
            if name not in classes:
                raise SettingsError(f"balance names {name!r}, which is not a class.{did_you_mean(str(name), classes)}")
            if not count >= 1:
                raise SettingsError(f"balance needs a count of 1 or more for {name!r}, not {count}.")
        return np.where(counts, [int(balance.get(name, count)) for name, count in zip(classes, counts, strict=True)], 0)

    def class_weights(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.float32]:
        targets = self.target_counts(balance, classes, labels)
        weights = targets / np.bincount(labels, minlength=len(classes)).clip(1) * len(labels) / targets.sum()
        return np.where(targets, weights, 1).astype(np.float32)

    def fit_temperature(self, logits: Array, labels: Array) -> float:
        return fit_temperature(logits, labels)

    def fit_correction(self, scores: Array, labels: Array) -> Correction:
        return boost_rare_classes(scores, labels)

    def margins(self, logits: Array) -> Array:
        return np.asarray(np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0])

    def add_margins(self, graph: Graph, logits: str) -> str:
        return graph.op("MatMul", graph.ops("TopK", 2, logits, [2])[0], np.array([1, -1], np.float32))


SINGLE_LABEL = SingleLabel()
