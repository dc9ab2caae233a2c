"""The automatic recipe: the cheapest model first, and more only while held-out pictures show room to gain."""

from dataclasses import replace
from functools import partial
from typing import Any

from visionkit import transforms
from visionkit.backbones.extractor import DINOV2, MOBILENET, TINY_SIDE, Extractor, backbone_preset, working_side
from visionkit.base.progress import say
from visionkit.errors import DivergedError, WeightsError
from visionkit.training.context import FitContext, FitResult
from visionkit.training.devices import choose_device
from visionkit.training.recipes import time_budget
from visionkit.training.recipes.frozen import FrozenStage

# Held-out errors above which each further step is worth its time.
_TRY_FROM_SCRATCH, _TRY_ON_A_GPU, _ADD_DINOV2, _TRY_TUNING = 0.015, 0.015, 0.08, 0.25
_PICTURES_A_CLASS_TO_TUNE = 50
_ENOUGH_TO_START_FROM_SCRATCH = 10_000
_SMALL_SIDE = 128
_FAST_SIDE = 160
_LEAST_SECONDS_FOR_TORCH = 15


class AutoRecipe:
    def fit(self, context: FitContext) -> FitResult:
        return _fit(context)


def _fit(context: FitContext) -> FitResult:
    tiny = max(context.usual_size) <= TINY_SIDE
    has_time = context.seconds_left() > _LEAST_SECONDS_FOR_TORCH
    if not context.settings.pretrained or (tiny and has_time and len(context.train) > _ENOUGH_TO_START_FROM_SCRATCH):
        return _from_scratch(context)
    try:
        mobilenet = _mobilenet(context)
    except WeightsError as error:
        if not tiny or context.settings.local_weights:
            raise
        say(f"{error.cause} Pictures this small can do without them.")
        return _from_scratch(context)
    stage = FrozenStage(context, mobilenet.preset)
    best = stage.add(mobilenet)
    if tiny and best.error > _TRY_FROM_SCRATCH and context.seconds_left() > _LEAST_SECONDS_FOR_TORCH:
        _announce(best, "trying a small network from scratch")
        if (scratch := _from_scratch(context)).beats(best):
            return scratch
    if context.settings.quality == "fast":
        return best
    if dinov2 := _dinov2(context, best, mobilenet):
        _announce(best, f"adding {DINOV2.title}")
        best = stage.add(dinov2)
    del stage  # Its pixels and features would otherwise stay in memory while a network trains.
    return best if tiny else _tuned_if_better(context, best)


def _mobilenet(context: FitContext) -> Extractor:
    def at(side: int) -> Extractor:
        preset = context.completed(backbone_preset(side)) + transforms.imagenet()
        return Extractor(MOBILENET, preset, side, context.settings.local_weights)

    side = working_side(context.usual_size)
    if context.settings.quality == "fast":
        side = min(side, _FAST_SIDE)
    return at(time_budget.mobilenet_side(context, at, side) if context.settings.time_limit else side)


def _dinov2(context: FitContext, best: FitResult, mobilenet: Extractor) -> Extractor | None:
    """The second backbone at the size that the quality or the time allows, if it is wanted at all."""
    local = context.settings.local_weights
    if local and local.is_file():  # One file holds one network's weights.
        return None
    at = partial(Extractor, DINOV2, mobilenet.preset, local=local)
    try:
        if context.settings.time_limit:
            return at(side) if (side := time_budget.dinov2_side(context, at, mobilenet)) else None
        if context.settings.quality == "best":
            return at(mobilenet.side)
        return at(112 if max(context.usual_size) <= _SMALL_SIDE else 140) if best.error > _ADD_DINOV2 else None
    except WeightsError as error:
        if context.settings.quality == "best":
            raise
        say(f"Going on with {MOBILENET.title} alone. {error}")
        return None


def _from_scratch(context: FitContext) -> FitResult:
    return _trained(context, weights=None)


def _tuned_if_better(context: FitContext, best: FitResult) -> FitResult:
    on_cuda = choose_device(context.settings.device).startswith("cuda")
    plenty = len(context.train) >= _PICTURES_A_CLASS_TO_TUNE * len(context.classes)
    worth_it = best.error > _TRY_ON_A_GPU if on_cuda else plenty and best.error > _TRY_TUNING
    # Reading and the frozen layers come before the clock can stop anything.
    spent = (context.settings.time_limit or 0) - (left := context.seconds_left())
    if not worth_it or left < max(_LEAST_SECONDS_FOR_TORCH, spent):
        return best
    backbone = DINOV2 if on_cuda else MOBILENET
    _announce(best, f"tuning {backbone.title}")
    try:
        tuned = _trained(context, model=backbone.name)
    except (DivergedError, WeightsError) as error:
        say(f"Keeping the frozen model. {error}")
        return best
    return tuned if tuned.beats(best) else best


def _trained(context: FitContext, **changes: Any) -> FitResult:
    from visionkit.training.recipes.finetune.recipe import FinetuneRecipe

    return FinetuneRecipe().fit(replace(context, settings=replace(context.settings, **changes)))


def _announce(so_far: FitResult, next_step: str) -> None:
    say(f"Frozen features get {1 - so_far.error:.1%} of held-out pictures right; {next_step}.")
