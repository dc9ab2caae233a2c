"""Even out classes. Only training pictures ever get here, so no copy can reach validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.text import did_you_mean
from visionkit.errors import SettingsError

Balance = str | Mapping[str, int] | None


def target_counts(balance: Balance, classes: list[str], labels: NDArray[Any]) -> NDArray[np.int64]:
    """How many pictures each class should count for."""
    counts = np.bincount(labels, minlength=len(classes))
    if not isinstance(balance, Mapping):
        return counts if balance is None else np.where(counts, counts.max(), 0)
    for name, count in balance.items():
        if name not in classes:
            raise SettingsError(f"balance names {name!r}, which is not a class.{did_you_mean(str(name), classes)}")
        if not count >= 1:
            raise SettingsError(f"balance needs a count of 1 or more for {name!r}, not {count}.")
    return np.where(counts, [int(balance.get(name, count)) for name, count in zip(classes, counts, strict=True)], 0)


def class_weights(balance: Balance, classes: list[str], labels: NDArray[Any]) -> NDArray[np.float32]:
    """How much a picture of each class should weigh; 1 on average."""
    targets = target_counts(balance, classes, labels)
    weights = targets / np.bincount(labels, minlength=len(classes)).clip(1) * len(labels) / targets.sum()
    return np.where(targets, weights, 1).astype(np.float32)


def epoch_order(labels: NDArray[Any], counts: NDArray[Any], rng: np.random.Generator) -> NDArray[np.intp]:
    """An epoch's pictures, shuffled, with `counts` of each class. None repeats before all have come."""
    drawn = [np.resize(rng.permutation(np.flatnonzero(labels == label)), count) for label, count in enumerate(counts)]
    return rng.permutation(np.concatenate(drawn))
