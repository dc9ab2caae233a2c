"""Even out classes or tags. Only training pictures ever get here, so no copy can reach validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.text import did_you_mean
from visionkit.core.task import MULTI_LABEL
from visionkit.errors import SettingsError

Balance = str | Mapping[str, int] | None


def target_counts(balance: Balance, classes: list[str], labels: NDArray[Any]) -> NDArray[np.int64]:
    """How many pictures each of the task's strata should count for."""
    if labels.ndim > 1:
        return _counts_by_rarest_tag(balance, labels)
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
    """The factor by which balancing moves each class's odds, which is also the weight of a picture that has it."""
    targets = target_counts(balance, classes, labels)
    if labels.ndim > 1:
        return _tag_weights(balance, labels, targets)
    weights = targets / np.bincount(labels, minlength=len(classes)).clip(1) * len(labels) / targets.sum()
    return np.where(targets, weights, 1).astype(np.float32)


def epoch_order(strata: NDArray[Any], counts: NDArray[Any], rng: np.random.Generator) -> NDArray[np.intp]:
    """An epoch's pictures, shuffled, with `counts` of each stratum. None repeats before all have come."""
    drawn = [np.resize(rng.permutation(np.flatnonzero(strata == each)), count) for each, count in enumerate(counts)]
    return rng.permutation(np.concatenate(drawn))


def _counts_by_rarest_tag(balance: Balance, labels: NDArray[Any]) -> NDArray[np.int64]:
    """A picture repeats as often as would make its rarest tag as common as the commonest. One with no tag doesn't."""
    if isinstance(balance, Mapping):
        raise SettingsError(
            f"balance={dict(balance)} can't be met for tags, because repeating a picture for one tag repeats its "
            "other tags too. Use balance='weights' or 'oversample'."
        )
    tagged = labels.sum(axis=0).clip(1)
    sizes = np.bincount(MULTI_LABEL.strata(labels), minlength=len(tagged) + 1)
    return sizes if balance is None else np.rint(sizes * np.append(tagged.max() / tagged, 1)).astype(np.int64)


def _tag_weights(balance: Balance, labels: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.float32]:
    """With "weights", the pictures that have a tag weigh as much together as those that lack it."""
    strata = MULTI_LABEL.strata(labels)
    repeats = counts[strata] / np.bincount(strata)[strata]
    having, lacking = labels.sum(axis=0), len(labels) - labels.sum(axis=0)
    odds = 1 if balance == "weights" else (repeats @ labels) / (repeats @ (1 - labels)).clip(1e-9)
    return np.where(having * lacking, odds * lacking / having.clip(1), 1).astype(np.float32)
