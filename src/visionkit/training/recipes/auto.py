"""The automatic recipe: the cheapest model first, and more only where held-out pictures show room to gain."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from visionkit.backbones.builtin import DINOV2, MOBILENET, SIGLIP
from visionkit.backbones.extractor import Extractor
from visionkit.backbones.store import converted
from visionkit.base.progress import say
from visionkit.core.backbone import Backbone
from visionkit.core.policy import POLICY
from visionkit.errors import DivergedError, VisionkitError, WeightsError
from visionkit.heads.cascade import hardest_first, margin_threshold
from visionkit.training.context import FitContext, FitResult
from visionkit.training.devices import choose_device
from visionkit.training.recipes import time_budget
from visionkit.training.recipes.frozen import FrozenFit, Solved
from visionkit.training.recipes.sizes import cheap_extractor, extractor_for


class AutoRecipe:
    def fit(self, context: FitContext) -> FitResult:
        if not context.settings.pretrained or (frozen := _cheap_model(context)) is None:
            return _trained(context, weights=None)
        best = frozen.result(frozen.first)
        with _keeping_the_best(context):
            if scratch := _from_scratch(context, best):
                suits = scratch.error <= POLICY.scratch_suits * best.error
                best = scratch
                if suits:
                    return best
        if context.settings.quality == "fast":
            return best
        with _keeping_the_best(context):
            if stronger := _stronger_backbones(context, frozen, best):
                best = best if best.model.history.epochs and best.beats(stronger) else stronger
        del frozen  # Its pixels and features would otherwise stay in memory while a network trains.
        with _keeping_the_best(context):
            if tuned := _tuned(context, best):
                return tuned
        return best


def _cheap_model(context: FitContext) -> FrozenFit | None:
    """MobileNet's frozen features. Only tiny pictures can do without them."""
    fast, tiny = context.settings.quality == "fast", POLICY.is_tiny(context.usual_size)
    side = POLICY.enlarged_size if tiny else POLICY.fast_size if fast else POLICY.size
    try:
        extractor = time_budget.largest_that_fits(context, lambda side: cheap_extractor(context, side), side)
    except WeightsError as error:
        if not tiny or context.settings.local_weights:
            raise
        say(f"{error.cause} Pictures this small can do without them.")
        return None
    return FrozenFit(context, [extractor], test_all=not fast)


def _from_scratch(context: FitContext, best: FitResult) -> FitResult | None:
    """For tiny pictures, a small network, if it is better."""
    worth_it = POLICY.is_tiny(context.usual_size) and best.error > POLICY.try_from_scratch
    if not worth_it or context.seconds_left() < POLICY.seconds_for_torch:
        return None
    _announce(best, "trying a small network from scratch")
    return scratch if (scratch := _trained(context, weights=None)).beats(best) else None


def _stronger_backbones(context: FitContext, frozen: FrozenFit, best: FitResult) -> FitResult | None:
    """SigLIP on the pictures that MobileNet finds hard, if it is better. `best` shows it every picture."""
    cheap, labels, count = frozen.first.head, frozen.labels, len(frozen.train)
    thorough = context.settings.quality == "best"
    tested = ~np.isnan(cheap.cluster_held_out[:, 0])
    errors = (~labels.task.correct(cheap.cluster_held_out[tested], labels.values[tested])).sum()
    if not thorough and errors + 1 <= POLICY.good_enough * tested.sum():
        return None
    threshold = margin_threshold(cheap, labels, POLICY.errors_caught, POLICY.least_doubted)
    order, needed = hardest_first(cheap, labels, threshold, POLICY.each_class)
    doubted = (labels.task.margins(cheap.held_out) < threshold).mean()
    # Where scenes repeat, the cheap head is sure of what it has merely memorised.
    shows_all = (
        thorough or frozen.repeats_scenes or count <= POLICY.fewest_for_a_cascade or doubted > POLICY.most_doubted
    )
    needed = (
        count if shows_all or needed > POLICY.most_for_a_cascade * count else max(needed, POLICY.fewest_for_a_cascade)
    )
    most = min(count, POLICY.most_strong * (2 if thorough else 1))
    added, taken = time_budget.what_fits(context, frozen, _options(context, frozen), min(needed, most), most)
    if not added:
        return None
    which = "every picture" if taken == count else f"the {taken:,} hardest pictures"
    _announce(best, f"adding {' and '.join(map(str, added))}, on {which}")
    solved = frozen.with_backbones(added, np.sort(order[:taken]), np.inf if shows_all else threshold)
    return frozen.result(solved) if _is_worth_its_time(frozen, solved) else None


def _at_hand(context: FitContext, wanted: int) -> list[Backbone]:
    """The strongest backbones that can be had. One file of weights holds only MobileNet's."""
    local = context.settings.local_weights
    found: list[Backbone] = []
    for backbone in () if local and local.is_file() else (SIGLIP, DINOV2):
        try:
            if len(found) < wanted and time_budget.can_prepare(context, backbone):
                converted(backbone, local)
                found.append(backbone)
        except WeightsError as error:
            say(f"Going on without {backbone.name}, so the model may be less accurate. {error}")
    return found


def _options(context: FitContext, frozen: FrozenFit) -> Iterator[list[Extractor]]:
    """What the quality asks for. A time limit may buy more, or afford only less, so the costliest comes first."""
    thorough = context.settings.quality == "best"
    backbones = _at_hand(context, 2 if thorough else 1)
    usual, stored = POLICY.size if frozen.repeats_scenes else POLICY.strong_size, frozen.stored
    if max(context.usual_size) <= POLICY.thumbnail_size:
        usual = POLICY.least_strong_size
    if thorough or context.settings.time_limit:
        yield [extractor_for(context, each, stored, POLICY.size) for each in backbones]
    for side in dict.fromkeys([usual, min(usual, POLICY.strong_size), POLICY.least_strong_size]):
        yield [extractor_for(context, each, stored, side) for each in backbones[:1]]


def _is_worth_its_time(frozen: FrozenFit, solved: Solved) -> bool:
    """A small set can't show much either way, so there the backbone that is usually better need only not be worse."""
    gain = POLICY.clear_gain if len(frozen.train) >= POLICY.fewest_for_a_cascade else -POLICY.clear_gain
    return frozen.loss(solved) <= frozen.loss(frozen.first) * (1 - gain)


def _tuned(context: FitContext, best: FitResult) -> FitResult | None:
    """A pretrained network trained step by step, if it is better."""
    on_cuda = choose_device(context.settings.device).startswith("cuda")
    plenty = len(context.train) >= POLICY.each_class_to_tune * len(context.classes)
    worth_it = best.error > POLICY.tune_on_a_gpu if on_cuda else plenty and best.error > POLICY.tune_on_a_cpu
    # Reading and the frozen layers come before the clock can stop anything.
    spent = (context.settings.time_limit or 0) - (left := context.seconds_left())
    if POLICY.is_tiny(context.usual_size) or not worth_it or left < max(POLICY.seconds_for_torch, spent):
        return None
    local = context.settings.local_weights
    # One file holds one network's weights, and those were MobileNet's.
    backbone = DINOV2 if on_cuda and not (local and local.is_file()) else MOBILENET
    _announce(best, f"tuning {backbone.name}")
    tuned = _trained(context, model=backbone.weights and backbone.weights.name)
    return tuned if tuned.beats(best) else None


def _trained(context: FitContext, **changes: Any) -> FitResult:
    from visionkit.training.recipes.finetune.recipe import FinetuneRecipe

    return FinetuneRecipe().fit(replace(context, settings=replace(context.settings, **changes)))


@contextmanager
def _keeping_the_best(context: FitContext) -> Iterator[None]:
    """A later stage may fail, as when a GPU runs out of memory, without costing the model so far."""
    # Processes can go on together only after an error that all of them meet.
    survivable = (
        (VisionkitError, RuntimeError, MemoryError) if context.processes.size == 1 else (DivergedError, WeightsError)
    )
    try:
        yield
    except survivable as error:
        say(f"Keeping the best model so far, because that step failed. {str(error) or type(error).__name__}")


def _announce(so_far: FitResult, next_step: str) -> None:
    scored = so_far.model.validation
    say(f"So far: {scored.headline}. Now {next_step}." if scored and scored.measured else f"Now {next_step}.")
