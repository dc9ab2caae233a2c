"""One call of `fit`: its settings, its pictures, its processes and its clock."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from visionkit.base.process_group import ProcessGroup
from visionkit.base.progress import say
from visionkit.base.text import counted, some_of
from visionkit.classifier.card import Card
from visionkit.classifier.folder import write_folder
from visionkit.classifier.model import Classifier
from visionkit.classifier.scoring import labels_among
from visionkit.classifier.seen import recognised, record_seen
from visionkit.core.cautions import Caution
from visionkit.core.samples import Problem
from visionkit.core.task import Task
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import DecodedImages, read_pictures, usual_size
from visionkit.data.splits import split_indices
from visionkit.errors import DataError, SettingsError
from visionkit.metrics.diagnosis import diagnosed_training
from visionkit.metrics.evaluation import Evaluation
from visionkit.runtime.onnx_model import Weights
from visionkit.training.checkpoint_folders import remove_checkpoint
from visionkit.training.earlier import classes_after, is_frozen, require_learnable
from visionkit.training.held_out import fitted_before
from visionkit.training.settings import Settings
from visionkit.transforms import Preset

_HELD_OUT_SHARE = 0.1
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 30, 3000
_MOST_HELD_OUT_OF = 5
# Groups stay whole, so no split is exact.
_CLOSE_ENOUGH = 0.9
# One wrong label must not decide between two models.
_WORST_LOSS = -np.log(1e-4)
# Nor must a class of which only a picture or two were held out.
_IMAGINED_TIES = 3
_WHAT_IT_COVERS = "The score holds for pictures like these, and not for another camera, place or light."


@dataclass(frozen=True)
class FitResult:
    """A model, with the held-out pictures that its `validation` scores. Those of an earlier model may follow them."""

    model: Classifier
    held: DecodedImages

    @property
    def error(self) -> float:
        return 1 - self.model.validation.score if self.model.validation else 0.0

    def beats(self, other: "FitResult") -> bool:
        """Whether this has the lower loss on the pictures that both held out, with each class counting alike."""
        ours, theirs = self._losses(), other._losses()
        gains = defaultdict(list)
        for digest in filter(theirs.__contains__, ours):
            stratum, loss = ours[digest]
            gains[stratum].append(theirs[digest][1] - loss)
        return sum(sum(each) / (len(each) + _IMAGINED_TIES) for each in gains.values()) > 0

    def _losses(self) -> dict[str, tuple[int, float]]:
        """Each held-out picture's stratum and loss."""
        if not (scored := self.model.validation):
            return {}
        losses = scored.task.losses(scored.probabilities, scored.truth).clip(max=_WORST_LOSS).tolist()
        return dict(
            zip(self.held.digests, zip(scored.task.strata(scored.truth).tolist(), losses, strict=True), strict=True)
        )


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
    checkpoints: Path | None = None
    """Where checkpoints go, if there is a run folder."""
    earlier_counts: dict[str, int] = field(default_factory=dict)
    """By class, the pictures that a frozen model brings when it is added to."""
    _read_before: bool = False
    _heads: int = 0

    @property
    def classes(self) -> list[str]:
        return classes_after(self.earlier, self.train)

    @property
    def task(self) -> Task:
        return self.earlier.card.task if self.earlier and is_frozen(self.earlier) else self.train.task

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
        require_learnable(self.earlier, train.dataset)
        val = None if self.val is None else read_pictures(self.val, preset and preset.plain(), self.processes)
        if val is not None and (not len(val) or not val.dataset.labelled.all()):
            raise DataError(f"{val.dataset.origin} has no readable, labelled pictures to validate on.")
        if val is not None and self.earlier:
            val = self._never_fitted(val)
        self.train, self.val = train.dataset, val.dataset if val else None
        if not self._read_before:
            self._read_before = True
            self._report(train, val)
        return train, val

    def held_out(self, train: DecodedImages, val: DecodedImages | None) -> tuple[DecodedImages, DecodedImages]:
        """What to fit and what to validate on: the user's own validation set, or a part of the training set."""
        if val is not None:
            return train, val
        unfitted = np.flatnonzero(~fitted_before(self.earlier, train))
        wanted = self._count_to_hold_out(train, unfitted)
        if not wanted:
            if len(unfitted) < len(train) and self.settings.validation is None:
                say("Nothing is held out: the model that is trained on from has trained on these pictures.")
            return train, train.subset([])
        held = unfitted
        if wanted < len(unfitted) or len(unfitted) == len(train):
            strata, digests = self.task.strata(train.dataset.labels)[unfitted], [train.digests[at] for at in unfitted]
            held = unfitted[split_indices(strata, train.groups[unfitted], digests, wanted, self.settings.seed)[1]]
        return train.subset(np.setdiff1d(np.arange(len(train)), held)), train.subset(held)

    def labels(self, pictures: DecodedImages) -> NDArray[np.int64]:
        return labels_among(self.classes, pictures.dataset, self.task)

    def result(
        self,
        model: Classifier,
        fitted: DecodedImages,
        held: DecodedImages,
        logits: NDArray[Any],
        how: str,
        cautions: Sequence[Caution] = (),
        earlier_truth: NDArray[Any] | None = None,
    ) -> FitResult:
        """Like `scored`, for a head on frozen features. With no epochs, `keep_checkpoints` keeps the heads."""
        result = self.scored(model, fitted, held, logits, how, cautions, earlier_truth)
        self._heads += 1
        if (kept := self.settings.keep_checkpoints) and self.checkpoints and self.processes.is_rank_zero:
            write_folder(self.checkpoints / f"head-{self._heads}", result.model.card, result.model.parts)
            remove_checkpoint(self.checkpoints / f"head-{self._heads - kept}")
        return result

    def scored(
        self,
        model: Classifier,
        fitted: DecodedImages,
        held: DecodedImages,
        logits: NDArray[Any],
        how: str,
        cautions: Sequence[Caution] = (),
        earlier_truth: NDArray[Any] | None = None,
    ) -> FitResult:
        """Give a model its thresholds and the scores of its held-out `logits`.

        `how` says what those pictures were used for, and `cautions` are what only the recipe can know.
        `earlier_truth` labels further rows of `logits`, for pictures that only the earlier model had.
        """
        card = self.card(model.card)
        validation = None
        if len(logits):
            truth, probabilities = self.labels(held), self.task.probabilities(logits / card.temperature)
            names = [sample.name for sample in held.dataset.samples]
            if earlier_truth is not None:
                truth = np.concatenate([truth, earlier_truth])
                names += [f"earlier picture {number + 1}" for number in range(len(earlier_truth))]
            thresholds = self.task.fit_thresholds(probabilities, truth)
            card = replace(card, thresholds={card.classes[index]: value for index, value in thresholds.items()})
            validation = Evaluation(
                classes=self.classes,
                truth=truth,
                probabilities=probabilities,
                names=names,
                left_out=[(each.name, each.reason) for each in self.val.problems] if self.val else [],
                cautions=[*cautions, *self._overlap_cautions()],
                note=f"{how} {_WHAT_IT_COVERS}",
                independent_share=_independent_share(held.groups),
                task=self.task,
                thresholds=card.thresholds,
            )
            counts = Counter(self.earlier_counts) + Counter(self.train.class_counts)
            validation = diagnosed_training(validation, counts, card.history, held_from_training=self.val is None)
        return FitResult(replace(model, card=card, validation=validation, seen=self.seen(fitted, held)), held)

    def card(self, card: Card) -> Card:
        """A recipe's card, with what follows from the training data."""
        in_memory = any(sample.path is None for sample in self.train.samples)
        return replace(card, task=self.task, loader_takes_pictures=card.own_loader and in_memory)

    def _overlap_cautions(self) -> list[Caution]:
        message = (
            f"The validation pictures are not all new: {self.overlap:,} of them have a copy or another shot "
            "among the training pictures, so their score is too high. `visionkit check` lists them."
        )
        return [Caution("overlap", message)] if self.overlap else []

    def seen(self, fitted: DecodedImages, held: DecodedImages) -> Weights:
        return record_seen(fitted, held, self.earlier.seen if self.earlier else None)

    def _never_fitted(self, val: DecodedImages) -> DecodedImages:
        fitted = fitted_before(self.earlier, val)
        if fitted.all():
            raise DataError(
                f"The model that is trained on from has trained on every picture of {val.dataset.origin}, so they "
                "can't validate it. Give other pictures, or leave the validation set out."
            )
        reason = "The model that is trained on from has trained on it, so it can't validate."
        problems = [
            Problem(name=sample.name, kind="seen", reason=reason, path=sample.path, row=sample.row)
            for sample in compress(val.dataset.samples, fitted)
        ]
        rest = val.subset(np.flatnonzero(~fitted))
        return replace(rest, dataset=rest.dataset.subset(range(len(rest)), problems))

    def _count_to_hold_out(self, train: DecodedImages, unfitted: NDArray[np.intp]) -> float:
        """A share or a number. Where an ancestor has trained on some of the pictures, a number of the others."""
        asked = self.settings.validation
        usual = int(np.clip(round(_HELD_OUT_SHARE * len(train)), _FEWEST_HELD_OUT, _MOST_HELD_OUT))
        wanted = min(usual, len(train) // _MOST_HELD_OUT_OF) if asked is None else asked
        if not (wanted and self.earlier and len(unfitted) < len(train)):
            return wanted
        if asked is None:  # New pictures are there to be learnt from.
            held_before = int(recognised(self.earlier.seen, train)["held_out"][unfitted].sum())
            return min(wanted, held_before + (len(unfitted) - held_before) // _MOST_HELD_OUT_OF)
        count = max(1, round(asked * len(train))) if asked < 1 else asked
        if len(unfitted) < _CLOSE_ENOUGH * count:
            raise SettingsError(
                f"validation={asked} asks for {counted(int(count), 'picture')}, but the model that is trained on from "
                f"has trained on all but {len(unfitted):,}. Ask for fewer, or give a validation set of new pictures."
            )
        return count

    def _report(self, train: DecodedImages, val: DecodedImages | None) -> None:
        problems = list(dict.fromkeys([*train.dataset.problems, *(val.dataset.problems if val else [])]))
        if problems:
            say(f"Left out {counted(len(problems), 'picture')}:\n  " + some_of(problems, 5, "\n  "))
        if val is not None:
            self.overlap = int(val.overlap(train).sum())
        if self.overlap:
            say(
                f"Overlap: {self.overlap:,} of the validation pictures have a copy or another shot among the training "
                "pictures, so their score will be too high. `visionkit check` lists them."
            )


def _independent_share(groups: NDArray[Any]) -> float:
    """Kish's effective sample size, as a share. A large group's pictures differ, so it counts for at least a fifth."""
    sizes = np.unique(groups, return_counts=True)[1]
    return max(float(sizes.sum() / np.square(sizes).sum()), 0.2) if len(groups) else 1.0


class Recipe(Protocol):
    """A way to make a classifier."""

    def fit(self, context: FitContext) -> FitResult: ...
