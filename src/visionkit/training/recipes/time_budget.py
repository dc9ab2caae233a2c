"""What fits in a time limit, from timing a little of each kind of work on this machine."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from visionkit.backbones.extractor import BATCH, Extractor
from visionkit.backbones.store import is_converted
from visionkit.base.progress import say
from visionkit.base.threads import core_count, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.classifier.reporting import PREDICTIONS_A_HEAT_MAP, SECONDS_FOR_HEAT_MAPS
from visionkit.core.backbone import Backbone
from visionkit.core.policy import POLICY
from visionkit.data.duplicates import fingerprint
from visionkit.errors import ImageError
from visionkit.heads.kernel import multiply_adds
from visionkit.training.context import FitContext
from visionkit.training.recipes.frozen import FrozenFit

_SIDES = (192, 160, 128, 112, 96, 64)
_MATRIX_SIDE = 800
# A short timing is off by a few percent, and the limit is not to be overrun.
_PLANNED_SHARE = 0.95


def largest_that_fits(context: FitContext, at_side: Callable[[int], Extractor], largest: int) -> Extractor:
    """The extractor at the largest side that leaves time for the head. If none does, says so and gives the smallest."""
    if context.settings.time_limit is None:
        return at_side(largest)
    at_side, sides = cache(at_side), [largest, *(side for side in _SIDES if side < largest)]
    count = len(context.train) + len(context.val or ())

    @cache
    def seconds(side: int) -> float:
        extractor = at_side(side)
        solving = multiply_adds(len(context.train), extractor.width) * _seconds_a_multiply_add(context)
        return solving + count * (_seconds_to_read(context, extractor) + seconds_a_picture(context, extractor))

    def fits(side: int) -> bool:
        return seconds(side) <= context.seconds_left()

    first = 0 if fits(sides[0]) else bisect_left(sides, True, lo=1, key=fits)
    if first == len(sides):
        least = context.settings.time_limit - context.seconds_left() + seconds(sides[-1])
        say(f"The time limit can't be met: the quickest model takes about {least:.0f} s here. Making that one.")
    return at_side(sides[min(first, len(sides) - 1)])


def can_prepare(context: FitContext, backbone: Backbone) -> bool:
    """Whether there is time to load a backbone, and if need be to download and convert it."""
    left = context.seconds_left()
    if left >= POLICY.seconds_to_prepare or all(
        context.processes.gather(is_converted(backbone, context.settings.local_weights))
    ):
        return True
    say(f"Leaving {backbone.name} out: the time limit is too short for its first use, when it has to be prepared.")
    return False


def what_fits(
    context: FitContext, frozen: FrozenFit, options: Iterable[list[Extractor]], needed: int, most: int
) -> tuple[list[Extractor], int]:
    """The first option that has time for the `needed` pictures, or else the last, with as many pictures as fit."""
    if context.settings.time_limit is None:
        return next(iter(options)), needed
    # A second head is finished like the first, and may be twice as wide.
    reports = context.settings.out is not None
    closing = 2 * context.processes.on_rank_zero(lambda: frozen.seconds_to_solve) + SECONDS_FOR_HEAT_MAPS * reports
    extractors, count = [], 0
    for extractors in options if context.seconds_left() > closing else ():
        if not extractors:
            break
        each = sum(seconds_a_picture(context, extractor) for extractor in extractors)
        share_to_validate = 1 + len(frozen.val or ()) / len(frozen.train)
        count = int(_PLANNED_SHARE * (context.seconds_left() - closing) / each / share_to_validate)
        count = min(most, count - PREDICTIONS_A_HEAT_MAP * reports)
        if count >= needed:
            break
    return (extractors, count) if count >= min(needed, POLICY.each_class * frozen.labels.classes) else ([], 0)


def seconds_a_picture(context: FitContext, extractor: Extractor) -> float:
    batch = np.zeros((BATCH // 2, *extractor.stored.stored_shape), np.uint8)
    extractor.run(batch[:1])  # The first run loads the network.
    return _seconds_each(context, extractor.run, [batch] * 2 * core_count()) / len(batch)


def _seconds_to_read(context: FitContext, extractor: Extractor) -> float:
    def read(index: int) -> None:
        with suppress(ImageError):
            extractor.stored.store(image := context.train.read(index, extractor.stored.least_size))
            fingerprint(image)

    return _seconds_each(context, read, at_most(8 * core_count(), len(context.train)).tolist())


def _seconds_a_multiply_add(context: FitContext) -> float:
    matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    return context.processes.size * _seconds_each(context, lambda each: each @ each, [matrix] * 4) / _MATRIX_SIDE**3


def _seconds_each(context: FitContext, work: Callable[..., object], items: Sequence[object]) -> float:
    """With every core, and every process, at work."""
    start = time.perf_counter()
    list(map_in_threads(work, items))
    return max(context.processes.gather((time.perf_counter() - start) / len(items))) / context.processes.size
