"""What a label is. Everything that differs between kinds of label stands here, and nowhere else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import fit_temperature, softmax

if TYPE_CHECKING:
    from torch import Tensor

Array = NDArray[Any]


class Task(ABC):
    """`labels` are a dataset's, one row or number for each picture. Logits and probabilities are `N×classes`."""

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
    def margins(self, logits: Array) -> Array:
        """How far each picture's logits are from giving another answer."""

    def calibrated_losses(self, logits: Array, labels: Array) -> NDArray[np.float64]:
        """The losses at the best temperature: a steadier guide than accuracy for choosing between models."""
        return self.losses(self.probabilities(logits / self.fit_temperature(logits, labels)), labels)


class SingleLabel(Task):
    """Each picture has one class, and a label is its index."""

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

    def margins(self, logits: Array) -> Array:
        return np.asarray(np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0])


class MultiLabel(Task):
    """Each picture has any number of tags, and a label is a row of 0 and 1. Each tag is a question of its own."""

    def targets(self, labels: Array, classes: int) -> NDArray[np.float32]:
        return labels.astype(np.float32)

    def strata(self, labels: Array) -> NDArray[np.int64]:
        """A picture counts for its rarest tag, which chance would share out worst."""
        rarest = np.where(labels, labels.sum(axis=0), len(labels) + 1).argmin(axis=1)
        return np.where(labels.any(axis=1), rarest, labels.shape[1])

    def probabilities(self, logits: Array) -> NDArray[np.float64]:
        return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))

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

    def margins(self, logits: Array) -> Array:
        return np.asarray(2 * np.abs(logits).min(axis=1))


SINGLE_LABEL, MULTI_LABEL = SingleLabel(), MultiLabel()
