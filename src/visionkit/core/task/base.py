"""What every task must say about its labels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from visionkit.core.correction import Correction

if TYPE_CHECKING:
    from torch import Tensor

    from visionkit.runtime.graph import Graph

Array = NDArray[Any]
Answers = NDArray[np.bool_]
"""`N×classes`: which classes each picture is given."""
Balance = str | Mapping[str, int] | None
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
        """Cross-entropies in torch, with label smoothing, in the shape of `labels`."""

    @abstractmethod
    def squared_errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Of the probabilities against the targets, in the shape of `labels`."""

    @abstractmethod
    def label_weights(self, class_weights: Tensor, labels: Tensor) -> Tensor:
        """The weight of each of those losses."""

    @abstractmethod
    def torch_targets(self, labels: Tensor) -> Tensor:
        """As torch's own losses take them."""

    @abstractmethod
    def target_counts(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.int64]:
        """How many pictures each stratum should count for."""

    @abstractmethod
    def class_weights(self, balance: Balance, classes: list[str], labels: Array) -> NDArray[np.float32]:
        """The factor by which balancing moves each class's odds, which is also the weight of a picture that has it."""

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
