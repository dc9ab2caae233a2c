"""One call of `fit`: its settings, its pictures, its processes and its clock."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from visionkit.base.process_group import ProcessGroup
from visionkit.base.progress import say
from visionkit.base.text import counted, some_of
from visionkit.classifier.model import Classifier
from visionkit.classifier.scoring import labels_among
from visionkit.classifier.seen import record_seen
from visionkit.core.task import Task
from visionkit.data.dataset import ImageDataset
from visionkit.data.duplicates import copy_groups
from visionkit.data.opening import require_trainable
from visionkit.data.reading import DecodedImages, read_pictures, usual_size
from visionkit.data.splits import split_indices
from visionkit.errors import DataError
from visionkit.metrics.evaluation import Evaluation
from visionkit.training.settings import Settings
from visionkit.transforms import Preset

_HELD_OUT_SHARE = 0.1
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 30, 3000


@dataclass(frozen=True)
class FitResult:
    """A model, with the held-out pictures that its `validation` scores."""

    model: Classifier
    held: DecodedImages

    @property
    def error(self) -> float:
        return 1 - self.model.validation.accuracy if self.model.validation else 0.0

    def beats(self, other: "FitResult") -> bool:
        """Whether this has the lower loss on the pictures that both held out."""
        ours, theirs = self._losses(), other._losses()
        return sum(ours[digest] - theirs[digest] for digest in ours if digest in theirs) < 0

    def _losses(self) -> dict[str, float]:
        if not (scored := self.model.validation):
            return {}
        of_truth = scored.probabilities[np.arange(scored.count), scored.truth]
        return dict(zip(self.held.digests, -np.log(of_truth.clip(1e-4)), strict=True))


@dataclass
class FitContext:
    settings: Settings
    train: ImageDataset[Any]
    val: ImageDataset[Any] | None
    processes: ProcessGroup
    started: float
    earlier: Classifier | None
    """The model to train on from."""
    overlap: int = 0
    """How many validation pictures have a copy among the training pictures."""
    _read_before: bool = False

    @property
    def classes(self) -> list[str]:
        return self.earlier.classes if self.earlier else self.train.classes

    @property
    def task(self) -> Task:
        return self.train.task

    @cached_property
    def usual_size(self) -> tuple[int, int]:
        """The training pictures' usual height and width."""
        return usual_size(self.train)

    def seconds_left(self) -> float:
        if (limit := self.settings.time_limit) is None:
            return float("inf")
        return self.processes.on_rank_zero(lambda: limit - (time.monotonic() - self.started))

    def completed(self, base: Preset) -> Preset:
        """The user's preset, with what it leaves open taken from `base`."""
        preset = base + (self.settings.chosen_preset or Preset())
        return preset + Preset(size=self.usual_size) if preset.fit == "own" else preset

    def read(self, preset: Preset | None) -> tuple[DecodedImages, DecodedImages | None]:
        """The usable training pictures, and the user's validation pictures if there are any."""
        train = read_pictures(self.train, preset, self.processes)
        require_trainable(train.dataset)
        val = None if self.val is None else read_pictures(self.val, preset and preset.plain(), self.processes)
        if val is not None and (not len(val) or val.dataset.labels.min() < 0):
            raise DataError(f"{val.dataset.origin} has no readable, labelled pictures to validate on.")
        self.train, self.val = train.dataset, val.dataset if val else None
        if not self._read_before:
            self._read_before = True
            self._report(train, val)
        return train, val

    def held_out(self, train: DecodedImages, val: DecodedImages | None) -> tuple[DecodedImages, DecodedImages]:
        """What to fit and what to validate on: the user's own validation set, or a part of the training set."""
        if val is not None:
            return train, val
        wanted = self.settings.validation
        if wanted is None:
            usual = np.clip(round(_HELD_OUT_SHARE * len(train)), _FEWEST_HELD_OUT, _MOST_HELD_OUT)
            wanted = min(int(usual), len(train) // 5)
        if not wanted:
            return train, train.subset([])
        rest, held = split_indices(
            self.task.strata(train.dataset.labels), train.groups, train.digests, wanted, self.settings.seed
        )
        return train.subset(rest), train.subset(held)

    def labels(self, pictures: DecodedImages) -> NDArray[np.int64]:
        return labels_among(self.classes, pictures.dataset)

    def result(
        self, model: Classifier, fitted: DecodedImages, held: DecodedImages, logits: NDArray[Any], how: str
    ) -> FitResult:
        """Give a model the scores of its held-out `logits`. `how` says what those pictures were used for."""
        copied = f" {self.overlap:,} of them have a copy among the training pictures." if self.overlap else ""
        validation = None
        if len(held):
            validation = Evaluation(
                classes=self.classes,
                truth=self.labels(held),
                probabilities=self.task.probabilities(logits / model.card.temperature),
                names=[sample.name for sample in held.dataset.samples],
                left_out=[(each.name, each.reason) for each in self.val.problems] if self.val else [],
                caveat=how + copied,
            )
        return FitResult(replace(model, validation=validation, seen=record_seen(fitted, held)), held)

    def _report(self, train: DecodedImages, val: DecodedImages | None) -> None:
        problems = list(dict.fromkeys([*train.dataset.problems, *(val.dataset.problems if val else [])]))
        if problems:
            say(f"Left out {counted(len(problems), 'picture')}:\n  " + some_of(problems, 5, "\n  "))
        if val is not None:
            copies = copy_groups(
                np.concatenate([train.fingerprints, val.fingerprints]), np.vstack([train.sizes, val.sizes])
            )
            self.overlap = int(np.isin(copies[len(train) :], copies[: len(train)]).sum())
        if self.overlap:
            say(
                f"Overlap: {self.overlap:,} of the validation pictures have a copy among the training pictures, "
                "so their score will be too high. `visionkit check` lists them."
            )


class Recipe(Protocol):
    """A way to make a classifier."""

    def fit(self, context: FitContext) -> FitResult: ...
