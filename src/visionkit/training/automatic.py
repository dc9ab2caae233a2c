"""The automatic recipe: the cheapest model first, and more only while held-out pictures show room to gain."""

from dataclasses import replace
from functools import partial
from typing import Any

from visionkit import transforms
from visionkit.base.progress import say
from visionkit.errors import DivergedError, WeightsError
from visionkit.features.backbones import DINOV2, MOBILENET, TINY_SIDE, Extractor, backbone_preset, working_side
from visionkit.training import pacing
from visionkit.training.devices import choose_device
from visionkit.training.frozen import FrozenStage
from visionkit.training.job import Job, Outcome

# Held-out errors above which each further step is worth its time.
_TRY_FROM_SCRATCH, _TRY_ON_A_GPU, _ADD_DINOV2, _TRY_TUNING = 0.015, 0.015, 0.08, 0.25
_PICTURES_A_CLASS_TO_TUNE = 50
_ENOUGH_TO_START_FROM_SCRATCH = 10_000
_SMALL_SIDE = 128
_FAST_SIDE = 160
_LEAST_SECONDS_FOR_TORCH = 15


def fit_automatically(job: Job) -> Outcome:
    tiny = max(job.usual_size) <= TINY_SIDE
    has_time = job.seconds_left() > _LEAST_SECONDS_FOR_TORCH
    if not job.settings.pretrained or (tiny and has_time and len(job.train) > _ENOUGH_TO_START_FROM_SCRATCH):
        return _from_scratch(job)
    try:
        mobilenet = _mobilenet(job)
    except WeightsError as error:
        if not tiny or job.settings.local_weights:
            raise
        say(f"{error.cause} Pictures this small can do without them.")
        return _from_scratch(job)
    stage = FrozenStage(job, mobilenet.preset)
    best = stage.add(mobilenet)
    if tiny and best.error > _TRY_FROM_SCRATCH and job.seconds_left() > _LEAST_SECONDS_FOR_TORCH:
        _announce(best, "trying a small network from scratch")
        if (scratch := _from_scratch(job)).beats(best):
            return scratch
    if job.settings.quality == "fast":
        return best
    if dinov2 := _dinov2(job, best, mobilenet):
        _announce(best, f"adding {DINOV2.title}")
        best = stage.add(dinov2)
    del stage  # Its pixels and features would otherwise stay in memory while a network trains.
    return best if tiny else _tuned_if_better(job, best)


def _mobilenet(job: Job) -> Extractor:
    def at(side: int) -> Extractor:
        preset = job.completed(backbone_preset(side)) + transforms.imagenet()
        return Extractor(MOBILENET, preset, side, job.settings.local_weights)

    side = working_side(job.usual_size)
    if job.settings.quality == "fast":
        side = min(side, _FAST_SIDE)
    return at(pacing.mobilenet_side(job, at, side) if job.settings.time_limit else side)


def _dinov2(job: Job, best: Outcome, mobilenet: Extractor) -> Extractor | None:
    """The second backbone at the size that the quality or the time allows, if it is wanted at all."""
    local = job.settings.local_weights
    if local and local.is_file():  # One file holds one network's weights.
        return None
    at = partial(Extractor, DINOV2, mobilenet.preset, local=local)
    try:
        if job.settings.time_limit:
            return at(side) if (side := pacing.dinov2_side(job, at, mobilenet)) else None
        if job.settings.quality == "best":
            return at(mobilenet.side)
        return at(112 if max(job.usual_size) <= _SMALL_SIDE else 140) if best.error > _ADD_DINOV2 else None
    except WeightsError as error:
        if job.settings.quality == "best":
            raise
        say(f"Going on with {MOBILENET.title} alone. {error}")
        return None


def _from_scratch(job: Job) -> Outcome:
    return _trained(job, weights=None)


def _tuned_if_better(job: Job, best: Outcome) -> Outcome:
    on_cuda = choose_device(job.settings.device).startswith("cuda")
    plenty = len(job.train) >= _PICTURES_A_CLASS_TO_TUNE * len(job.classes)
    worth_it = best.error > _TRY_ON_A_GPU if on_cuda else plenty and best.error > _TRY_TUNING
    # Reading and the frozen layers come before the clock can stop anything.
    spent = (job.settings.time_limit or 0) - (left := job.seconds_left())
    if not worth_it or left < max(_LEAST_SECONDS_FOR_TORCH, spent):
        return best
    backbone = DINOV2 if on_cuda else MOBILENET
    _announce(best, f"tuning {backbone.title}")
    try:
        tuned = _trained(job, model=backbone.name)
    except (DivergedError, WeightsError) as error:
        say(f"Keeping the frozen model. {error}")
        return best
    return tuned if tuned.beats(best) else best


def _trained(job: Job, **changes: Any) -> Outcome:
    from visionkit.training.neural import fit_network

    return fit_network(replace(job, settings=replace(job.settings, **changes)))


def _announce(so_far: Outcome, next_step: str) -> None:
    say(f"Frozen features get {1 - so_far.error:.1%} of held-out pictures right; {next_step}.")
