"""The sizes at which the backbones fit in a time limit, from timing a little of each job on this machine."""

import time
import timeit
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from visionkit.backbones.extractor import Extractor
from visionkit.base.progress import say
from visionkit.base.threads import core_count, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.errors import ImageError
from visionkit.heads.kernel import MOST_SOLVED_EXACTLY
from visionkit.training.context import FitContext

AtSide = Callable[[int], Extractor]

_MOBILENET_SIDES, _DINOV2_SIDES = (224, 192, 160, 128, 112, 96, 64), (224, 196, 168, 140, 112)
# Reading also digests, fingerprints and stores each picture.
_READING_OVERHEAD = 1.4
# Solving the head and saving, counted in products of two square matrices.
_MATRIX_SIDE = 1000
_FIXED_PRODUCTS, _PRODUCTS_A_PAIR, _PRODUCTS_A_FURTHER_PICTURE = 80, 7e-6, 0.075
# The report's heat maps, counted in pictures through the model.
_CLOSING_PICTURES = 200


def mobilenet_side(context: FitContext, at: AtSide, largest: int) -> int:
    """The largest side that fits. If none does, says so and gives the smallest."""
    solving = _seconds_to_solve(context)

    @cache
    def seconds(side: int) -> float:
        extractor = at(side)
        return solving + _seconds_to_read(context, extractor) + _seconds_to_extract(context, extractor)

    if side := _largest_that_fits(context, _MOBILENET_SIDES, largest, seconds):
        return side
    smallest = _MOBILENET_SIDES[-1]
    least = (context.settings.time_limit or 0) - context.seconds_left() + seconds(smallest)
    say(f"The time limit can't be met: the quickest model takes about {least:.0f} s here. Making that one.")
    return smallest


def dinov2_side(context: FitContext, at: AtSide, mobilenet: Extractor) -> int | None:
    """The largest side that fits, if any does."""
    # It is never quicker than MobileNet, and building it only to time it would waste a second.
    if context.seconds_left() < _seconds_to_extract(context, mobilenet):
        return None
    solving = _seconds_to_solve(context)
    return _largest_that_fits(
        context, _DINOV2_SIDES, mobilenet.side, lambda side: solving + _seconds_to_extract(context, at(side))
    )


def _largest_that_fits(
    context: FitContext, sides: Sequence[int], largest: int, seconds: Callable[[int], float]
) -> int | None:
    sides = [side for side in sides if side <= largest]
    first = bisect_left(sides, True, key=lambda side: seconds(side) <= context.seconds_left())
    return sides[first] if first < len(sides) else None


def _seconds_to_read(context: FitContext, extractor: Extractor) -> float:
    def read(index: int) -> None:
        with suppress(ImageError):
            extractor.preset.store(context.train.read(index, extractor.preset.least_size))

    sample = at_most(8 * core_count(), len(context.train)).tolist()
    return _READING_OVERHEAD * _count(context) * _seconds_each(context, read, sample)


def _seconds_to_extract(context: FitContext, extractor: Extractor) -> float:
    batch = np.zeros((2, *extractor.preset.stored_shape), np.uint8)
    list(map_in_threads(extractor.run, [batch] * core_count()))  # The first runs allocate memory.
    seconds_a_picture = _seconds_each(context, extractor.run, [batch] * 4 * core_count()) / len(batch)
    return (_count(context) + _CLOSING_PICTURES) * seconds_a_picture


def _seconds_to_solve(context: FitContext) -> float:
    matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    product = context.processes.on_rank_zero(lambda: min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=3)))
    exact = min(count := len(context.train), MOST_SOLVED_EXACTLY)
    return product * (_FIXED_PRODUCTS + exact**2 * _PRODUCTS_A_PAIR + (count - exact) * _PRODUCTS_A_FURTHER_PICTURE)


def _count(context: FitContext) -> float:
    return (len(context.train) + len(context.val or ())) / context.processes.size


def _seconds_each(context: FitContext, work: Callable[..., object], items: Sequence[object]) -> float:
    start = time.perf_counter()
    list(map_in_threads(work, items))
    return max(context.processes.gather((time.perf_counter() - start) / len(items)))
