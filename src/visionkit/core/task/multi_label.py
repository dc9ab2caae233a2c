"""Any number of tags for each picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import fit_temperature, fit_threshold, sigmoid
from visionkit.core.correction import Correction, calibrate_tags
from visionkit.core.task.base import Answers, Array, Balance, Task, Thresholds
from visionkit.errors import SettingsError

if TYPE_CHECKING:
    from torch import Tensor

    from visionkit.runtime.graph import Graph


class MultiLabel(Task):
    """Each picture has any number of tags, and a label is a row of 0 and 1. Each tag is a question of its own."""

    name, multi_label, main_score, activation = "multi-label", True, "macro_f1", "Sigmoid"

    def encode(self, indices: Sequence[Sequence[int]], classes: int) -> NDArray[np.int64]:
        rows = np.zeros((len(indices), classes), np.int64)
        for row, each in zip(rows, indices, strict=True):
            row[list(each)] = 1
        return rows

    def named(self, names: Sequence[str]) -> dict[str, Any]:
        return {"tags": tuple(sorted(names))}

    def answers(self, probabilities: Array, thresholds: Thresholds) -> Answers:
        return np.asarray(probabilities >= self._least(thresholds, probabilities.shape[1]))

    def add_answers(self, graph: Graph, probabilities: str, thresholds: Thresholds, classes: int) -> str:
        return graph.op("GreaterOrEqual", probabilities, self._least(thresholds, classes).astype(np.float32))

    @staticmethod
    def _least(thresholds: Thresholds, classes: int) -> Array:
        return np.array([thresholds.get(index, 0.5) for index in range(classes)])

    def fit_thresholds(self, probabilities: Array, labels: Array) -> Thresholds:
        return dict(enumerate(map(fit_threshold, probabilities.T, labels.T)))

    def confidence(self, probabilities: Array, answers: Answers) -> NDArray[np.float64]:
        return np.asarray(np.where(answers, probabilities, 1 - probabilities).prod(axis=1), float)

    def claims(self, probabilities: Array, answers: Answers) -> Answers:
        return np.ones_like(answers)

    def evidence(self, logits: Array, index: int) -> Array:
        return logits[:, index]

    def softened(self, logits: Array, divisors: Array) -> Array:
        """Only the likely tags: raising the others would give a strange picture every tag."""
        return np.asarray(np.minimum(logits, logits / divisors))

    def add_softened(self, graph: Graph, logits: str, divisors: str) -> str:
        return graph.op("Min", logits, graph.op("Div", logits, divisors))

    def targets(self, labels: Array, classes: int) -> NDArray[np.float32]:
        return labels.astype(np.float32)

    def strata(self, labels: Array) -> NDArray[np.int64]:
        """A picture counts for its rarest tag, which chance would share out worst."""
        rarest = np.where(labels, labels.sum(axis=0), len(labels) + 1).argmin(axis=1)
        return np.asarray(np.where(labels.any(axis=1), rarest, labels.shape[1]))

    def probabilities(self, logits: Array) -> NDArray[np.float64]:
        return sigmoid(logits)

    def decide(self, logits: Array) -> Array:
        return (logits > 0).astype(np.int64)

    def correct(self, logits: Array, labels: Array) -> NDArray[np.bool_]:
        return np.asarray((self.decide(logits) == labels).all(axis=1))

    def losses(self, probabilities: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(-np.log(np.where(labels, probabilities, 1 - probabilities).clip(1e-12)).mean(axis=1))

    def training_losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        import torch.nn.functional as F

        targets = labels * (1 - smoothing) + smoothing / 2
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")

    def squared_errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (logits.sigmoid() - labels).square()

    def label_weights(self, class_weights: Tensor, labels: Tensor) -> Tensor:
        """A tag's weight counts only where the picture has it."""
        return class_weights.where(labels > 0, 1)

    def torch_targets(self, labels: Tensor) -> Tensor:
        return labels.float()

    def target_counts(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.int64]:
        """A picture repeats as often as would make its rarest tag as common as the commonest."""
        if isinstance(balance, Mapping):
            raise SettingsError(
                f"balance={dict(balance)} can't be met for tags, because repeating a picture for one tag repeats its "
                "other tags too. Use balance='weights' or 'oversample'."
            )
        tagged = labels.sum(axis=0).clip(1)
        sizes = np.bincount(self.strata(labels), minlength=len(tagged) + 1)
        return sizes if balance is None else np.rint(sizes * np.append(tagged.max() / tagged, 1)).astype(np.int64)

    def class_weights(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.float32]:
        """With "weights", the pictures that have a tag weigh as much together as those that lack it."""
        strata = self.strata(labels)
        repeats = self.target_counts(balance, classes, labels)[strata] / np.bincount(strata)[strata]
        having, lacking = labels.sum(axis=0), len(labels) - labels.sum(axis=0)
        odds = 1 if balance == "weights" else (repeats @ labels) / (repeats @ (1 - labels)).clip(1e-9)
        return np.where(having * lacking, odds * lacking / having.clip(1), 1).astype(np.float32)

    def fit_temperature(self, logits: Array, labels: Array) -> float:
        return fit_temperature(np.stack([np.zeros(logits.size), logits.ravel()], axis=1), labels.ravel())

    def fit_correction(self, scores: Array, labels: Array) -> Correction:
        return calibrate_tags(scores, labels)

    def margins(self, logits: Array) -> Array:
        return np.asarray(2 * np.abs(logits).min(axis=1))

    def add_margins(self, graph: Graph, logits: str) -> str:
        return graph.op("Mul", graph.op("ReduceMin", graph.op("Abs", logits), [1], keepdims=0), 2.0)


MULTI_LABEL = MultiLabel()
