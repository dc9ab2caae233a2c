"""The sizes at which the backbones fit in a time limit, from timing a little of each job on this machine."""

import time
import timeit
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from visionkit.base.progress import say
from visionkit.base.threads import core_count, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.errors import ImageError
from visionkit.features.backbones import Extractor
from visionkit.features.head import MOST_SOLVED_EXACTLY
from visionkit.training.job import Job

AtSide = Callable[[int], Extractor]

_MOBILENET_SIDES, _DINOV2_SIDES = (224, 192, 160, 128, 112, 96, 64), (224, 196, 168, 140, 112)
# Reading also digests, fingerprints and stores each picture.
_READING_OVERHEAD = 1.4
# Solving the head and saving, counted in products of two square matrices.
_MATRIX_SIDE = 1000
_FIXED_PRODUCTS, _PRODUCTS_A_PAIR, _PRODUCTS_A_FURTHER_PICTURE = 80, 7e-6, 0.075
# The report's heat maps, counted in pictures through the model.
_CLOSING_PICTURES = 200


def mobilenet_side(job: Job, at: AtSide, largest: int) -> int:
    """The largest side that fits. If none does, says so and gives the smallest."""
    solving = _seconds_to_solve(job)

    @cache
    def seconds(side: int) -> float:
        extractor = at(side)
        return solving + _seconds_to_read(job, extractor) + _seconds_to_extract(job, extractor)

    if side := _largest_that_fits(job, _MOBILENET_SIDES, largest, seconds):
        return side
    smallest = _MOBILENET_SIDES[-1]
    least = (job.settings.time_limit or 0) - job.seconds_left() + seconds(smallest)
    say(f"The time limit can't be met: the quickest model takes about {least:.0f} s here. Making that one.")
    return smallest


def dinov2_side(job: Job, at: AtSide, mobilenet: Extractor) -> int | None:
    """The largest side that fits, if any does."""
    # It is never quicker than MobileNet, and building it only to time it would waste a second.
    if job.seconds_left() < _seconds_to_extract(job, mobilenet):
        return None
    solving = _seconds_to_solve(job)
    return _largest_that_fits(
        job, _DINOV2_SIDES, mobilenet.side, lambda side: solving + _seconds_to_extract(job, at(side))
    )


def _largest_that_fits(job: Job, sides: Sequence[int], largest: int, seconds: Callable[[int], float]) -> int | None:
    sides = [side for side in sides if side <= largest]
    first = bisect_left(sides, True, key=lambda side: seconds(side) <= job.seconds_left())
    return sides[first] if first < len(sides) else None


def _seconds_to_read(job: Job, extractor: Extractor) -> float:
    def read(index: int) -> None:
        with suppress(ImageError):
            extractor.preset.store(job.train.read(index, extractor.preset.least_size))

    sample = at_most(8 * core_count(), len(job.train)).tolist()
    return _READING_OVERHEAD * _count(job) * _seconds_each(job, read, sample)


def _seconds_to_extract(job: Job, extractor: Extractor) -> float:
    batch = np.zeros((2, *extractor.preset.stored_shape), np.uint8)
    list(map_in_threads(extractor.run, [batch] * core_count()))  # The first runs allocate memory.
    seconds_a_picture = _seconds_each(job, extractor.run, [batch] * 4 * core_count()) / len(batch)
    return (_count(job) + _CLOSING_PICTURES) * seconds_a_picture


def _seconds_to_solve(job: Job) -> float:
    matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    product = job.team.lead(lambda: min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=3)))
    exact = min(count := len(job.train), MOST_SOLVED_EXACTLY)
    return product * (_FIXED_PRODUCTS + exact**2 * _PRODUCTS_A_PAIR + (count - exact) * _PRODUCTS_A_FURTHER_PICTURE)


def _count(job: Job) -> float:
    return (len(job.train) + len(job.val or ())) / job.team.size


def _seconds_each(job: Job, work: Callable[..., object], items: Sequence[object]) -> float:
    start = time.perf_counter()
    list(map_in_threads(work, items))
    return max(job.team.gather((time.perf_counter() - start) / len(items)))
