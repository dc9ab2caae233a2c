"""Rules that watch training, and the events that callbacks get."""

from dataclasses import dataclass
from typing import Literal, get_args

from visionkit.base.text import did_you_mean
from visionkit.errors import SettingsError
from visionkit.metrics.history import Epoch, History

Metric = Literal["val_loss", "val_accuracy", "loss", "accuracy"]


@dataclass(frozen=True, kw_only=True)
class _Watch:
    monitor: Metric = "val_loss"
    patience: int = 5

    def __post_init__(self) -> None:
        if self.monitor not in (known := get_args(Metric)):
            near = did_you_mean(str(self.monitor), known)
            raise SettingsError(f"There is no metric {self.monitor!r}.{near} There are: {', '.join(known)}.")
        if self.patience < 1:
            raise SettingsError(f"patience must be 1 or more, not {self.patience}.")


@dataclass(frozen=True, kw_only=True)
class EarlyStopping(_Watch):
    """Stop when `monitor` hasn't improved for `patience` epochs, and go back to the best weights."""

    def stops(self, history: History) -> bool:
        return len(history.epochs) - best_epoch(history, self.monitor) >= self.patience


@dataclass(frozen=True, kw_only=True)
class Plateau(_Watch):
    """Multiply the rate by `factor` after each `patience` epochs in which `monitor` doesn't improve.

    The rate never falls below `floor`.
    """

    patience: int = 2
    factor: float = 0.5
    floor: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.factor < 1 or self.floor < 0:
            raise SettingsError(f"factor must be between 0 and 1, and floor 0 or more: got {self}.")

    def rate(self, first_rate: float, history: History) -> float:
        best, waited, cuts = float("-inf"), 0, 0
        for value in _goodness(history, self.monitor):
            best, waited = max(best, value), 0 if value > best else waited + 1
            if waited == self.patience:
                waited, cuts = 0, cuts + 1
        return max(first_rate * self.factor**cuts, min(self.floor, first_rate))


def best_epoch(history: History, monitor: Metric) -> int:
    """The number of the first epoch in which `monitor` was at its best."""
    values = _goodness(history, monitor)
    return values.index(max(values)) + 1


def _goodness(history: History, monitor: Metric) -> list[float]:
    return [-value if monitor.endswith("loss") else value for _, value in history.series(monitor)]


@dataclass(frozen=True, kw_only=True)
class Step:
    """A point within an epoch. `loss` is the mean since the last such point."""

    epoch: int
    step: int
    loss: float


class Callback:
    """Subclass this to watch training, which it never changes. Under `torchrun`, only rank 0 calls it."""

    def on_step(self, step: Step) -> None:
        """Called every 20 steps, and after an epoch's last. A head on frozen features is solved without steps."""

    def on_epoch(self, epoch: Epoch) -> None:
        """Called when an epoch has been validated and its checkpoint written.

        Each head that is solved on frozen features counts as one epoch, with its held-out loss and accuracy.
        """
