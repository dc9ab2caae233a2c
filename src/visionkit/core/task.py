"""What a label is. Everything that differs between kinds of label stands here, and nowhere else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import fit_temperature, fit_threshold, sigmoid, softmax
from visionkit.core.correction import Correction, boost_rare_classes, calibrate_tags
from visionkit.errors import DataError

if TYPE_CHECKING:
    from torch import Tensor

    from visionkit.runtime.graph import Graph

Array = NDArray[Any]
Answers = NDArray[np.bool_]
"""`N×classes`: which classes each picture is given."""
Thresholds = Mapping[int, float]
"""By class index, the probability from which the class is given. Where two compete, the earlier wins."""


class Task(ABC):
    """`labels` are a dataset's, one row or number for each picture. Logits and probabilities are `N×classes`."""

    name: ClassVar[str]
    multi_label: ClassVar[bool]
    main_score: ClassVar[str]
    """The attribute of an evaluation that sums it up."""
    activation: ClassVar[str]
    """The ONNX operator that does what `probabilities` does."""

    def __reduce__(self) -> str:
        """A copy or a pickle is the same one object."""
        return self.name.upper().replace("-", "_")

    @abstractmethod
    def encode(self, indices: Sequence[Sequence[int]], classes: int) -> NDArray[np.int64]:
        """`labels`, from the indices of each picture's classes."""

    @abstractmethod
    def named(self, names: Sequence[str]) -> dict[str, Any]:
        """The `label` or `tags` of a picture that has these classes."""

    @abstractmethod
    def answers(self, probabilities: Array, thresholds: Thresholds) -> Answers: ...

    @abstractmethod
    def add_answers(self, graph: Graph, probabilities: str, thresholds: Thresholds, classes: int) -> str:
        """`answers`, in an exported graph."""

    @abstractmethod
    def fit_thresholds(self, probabilities: Array, labels: Array) -> Thresholds:
        """Those that a model needs without being asked, from held-out pictures."""

    @abstractmethod
    def confidence(self, probabilities: Array, answers: Answers) -> NDArray[np.float64]:
        """The probability that each picture's whole answer is right."""

    @abstractmethod
    def claims(self, probabilities: Array, answers: Answers) -> Answers:
        """Which probabilities calibration is judged on."""

    @abstractmethod
    def evidence(self, logits: Array, index: int) -> Array:
        """How much each picture speaks for one class."""

    @abstractmethod
    def softened(self, logits: Array, divisors: Array) -> Array:
        """Less sure logits, for a column of divisors from 1 up."""

    @abstractmethod
    def add_softened(self, graph: Graph, logits: str, divisors: str) -> str:
        """`softened`, in an exported graph."""

    @abstractmethod
    def targets(self, labels: Array, classes: int) -> NDArray[np.float32]:
        """`N×classes`, with 1 where the picture has the class and 0 elsewhere."""

    @abstractmethod
    def strata(self, labels: Array) -> NDArray[np.int64]:
        """A number for each picture. A split takes an even share of each."""

    @abstractmethod
    def probabilities(self, logits: Array) -> NDArray[np.float64]: ...

    @abstractmethod
    def decide(self, logits: Array) -> Array:
        """The answers, in the form of `labels`."""

    @abstractmethod
    def correct(self, logits: Array, labels: Array) -> NDArray[np.bool_]:
        """Whether each picture's answer is right."""

    @abstractmethod
    def losses(self, probabilities: Array, labels: Array) -> NDArray[np.float64]:
        """Each picture's cross-entropy."""

    @abstractmethod
    def training_losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        """The same in torch, with label smoothing."""

    @abstractmethod
    def fit_temperature(self, logits: Array, labels: Array) -> float:
        """The divisor under which held-out logits are likeliest."""

    @abstractmethod
    def fit_correction(self, scores: Array, labels: Array) -> Correction:
        """What turns a regression on `targets` into logits, from held-out scores. Rows of NaN were not tested."""

    @abstractmethod
    def margins(self, logits: Array) -> Array:
        """How far each picture's logits are from giving another answer."""

    @abstractmethod
    def add_margins(self, graph: Graph, logits: str) -> str:
        """`margins`, in a graph."""

    def calibrated_losses(self, logits: Array, labels: Array) -> NDArray[np.float64]:
        """The losses at the best temperature: a steadier guide than accuracy for choosing between models."""
        return self.losses(self.probabilities(logits / self.fit_temperature(logits, labels)), labels)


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

    def fit_temperature(self, logits: Array, labels: Array) -> float:
        return fit_temperature(logits, labels)

    def fit_correction(self, scores: Array, labels: Array) -> Correction:
        return boost_rare_classes(scores, labels)

    def margins(self, logits: Array) -> Array:
        return np.asarray(np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0])

    def add_margins(self, graph: Graph, logits: str) -> str:
        return graph.op("MatMul", graph.ops("TopK", 2, logits, [2])[0], np.array([1, -1], np.float32))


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
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(1)

    def fit_temperature(self, logits: Array, labels: Array) -> float:
        return fit_temperature(np.stack([np.zeros(logits.size), logits.ravel()], axis=1), labels.ravel())

    def fit_correction(self, scores: Array, labels: Array) -> Correction:
        return calibrate_tags(scores, labels)

    def margins(self, logits: Array) -> Array:
        return np.asarray(2 * np.abs(logits).min(axis=1))

    def add_margins(self, graph: Graph, logits: str) -> str:
        return graph.op("Mul", graph.op("ReduceMin", graph.op("Abs", logits), [1], keepdims=0), 2.0)


SINGLE_LABEL, MULTI_LABEL = SingleLabel(), MultiLabel()
TASKS = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL)}
