"""What happened in each epoch of training."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """One pass over the training pictures.

    Attributes:
        number: Counted from 1.
        step: Optimiser steps taken by the end of this epoch.
        loss: Mean loss on the training pictures.
        accuracy: Share of the training pictures that were right, from 0 to 1.
        val_loss: Mean loss on the validation pictures, if there are any.
        val_accuracy: Share of the validation pictures that were right, if there are any.
        learning_rate: The optimiser's rate in this epoch.
        seconds: How long this epoch took.
    """

    number: int
    step: int
    loss: float
    accuracy: float
    val_loss: float | None
    val_accuracy: float | None
    learning_rate: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class History:
    """The course of training. It is empty for a recipe that has no epochs.

    Attributes:
        epochs: In order.
        running_loss: `(step, loss)` pairs taken within the epochs.
    """

    epochs: tuple[Epoch, ...] = ()
    running_loss: tuple[tuple[int, float], ...] = ()

    def series(self, metric: str) -> list[tuple[int, float]]:
        """`(epoch number, value)` for a field of `Epoch`, in the epochs that have it."""
        return [(each.number, value) for each in self.epochs if (value := getattr(each, metric)) is not None]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        return {
            "epochs": [asdict(epoch) for epoch in self.epochs],
            "running_loss": [list(point) for point in self.running_loss],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        return cls(
            epochs=tuple(Epoch(**epoch) for epoch in data["epochs"]),
            running_loss=tuple((step, loss) for step, loss in data["running_loss"]),
        )
