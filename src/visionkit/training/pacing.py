"""The sizes at which the backbones fit in a time limit, from timing a few pictures on this machine."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from visionkit.base.progress import say
from visionkit.base.threads import core_count, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.errors import ImageError
from visionkit.features.backbones import Extractor
from visionkit.features.head import MOST_SOLVED_EXACTLY
from visionkit.training.job import Job

_MOBILENET_SIDES, _DINOV2_SIDES = (224, 192, 160, 128, 112, 96, 64), (224, 196, 168, 140, 112)
# Reading also digests, fingerprints and stores each picture.
_READING_OVERHEAD = 1.5
# Solving the head, counted in pictures through MobileNet at 224 pixels.
_SEARCH_COST, _SOLVING_COST = 700, 1 / 12_000
# The report's heat maps and saving, counted in pictures through the model.
_CLOSING_PICTURES = 250


def mobilenet_side(job: Job, timed: Extractor) -> int:
    """The largest side that fits, up to `timed`'s. If none does, says so and gives the smallest."""
    seconds = _seconds_a_picture(job, timed)
    fixed = _seconds_to_read(job, timed) + _seconds_to_solve(job, timed, seconds)
    needs = {side: fixed + _seconds_at(job, side, timed, seconds) for side in _MOBILENET_SIDES if side <= timed.side}
    left = job.seconds_left()
    side = next((side for side in needs if needs[side] <= left), min(needs))
    if needs[side] > left:
        least = (job.settings.time_limit or 0) - left + needs[side]
        say(f"The time limit can't be met: the quickest model takes about {least:.0f} s here. Making that one.")
    return side


def dinov2_side(job: Job, mobilenet: Extractor, at: Callable[[int], Extractor]) -> int | None:
    """The largest side that fits, if any does."""
    seconds = _seconds_a_picture(job, mobilenet)
    fixed = 1.3 * _seconds_to_solve(job, mobilenet, seconds)
    sides = [side for side in _DINOV2_SIDES if side <= mobilenet.side]
    # It is never quicker than MobileNet, and building it only to time it would waste a second.
    if not sides or job.seconds_left() < fixed + _seconds_at(job, mobilenet.side, mobilenet, seconds):
        return None
    timed = at(min(sides))
    seconds, left = _seconds_a_picture(job, timed), job.seconds_left()
    return next((side for side in sides if fixed + _seconds_at(job, side, timed, seconds) < left), None)


def _seconds_to_read(job: Job, extractor: Extractor) -> float:
    def read(index: int) -> None:
        with suppress(ImageError):
            extractor.preset.store(job.train.read(index, extractor.preset.least_size))

    sample = at_most(8 * core_count(), len(job.train)).tolist()
    return _READING_OVERHEAD * _count(job) * _seconds_each(job, read, sample)


def _seconds_a_picture(job: Job, extractor: Extractor) -> float:
    batch = np.zeros((2, *extractor.preset.stored_shape), np.uint8)
    extractor.run(batch)
    return _seconds_each(job, extractor.run, [batch] * 6 * core_count()) / len(batch)


def _seconds_to_solve(job: Job, mobilenet: Extractor, seconds: float) -> float:
    count = len(job.train)
    exact = min(count, MOST_SOLVED_EXACTLY)
    cost = _SEARCH_COST * min(1, count / 1200) + exact**2 * _SOLVING_COST + (count - exact) / 2
    return cost * seconds * (224 / mobilenet.side) ** 2


def _seconds_at(job: Job, side: int, timed: Extractor, seconds: float) -> float:
    """A backbone's time for the whole job, scaled from another side."""
    return (_count(job) + _CLOSING_PICTURES) * seconds * math.pow(side / timed.side, 2.1)


def _count(job: Job) -> float:
    return (len(job.train) + len(job.val or ())) / job.team.size


def _seconds_each(job: Job, work: Callable[..., object], items: Sequence[object]) -> float:
    start = time.perf_counter()
    list(map_in_threads(work, items))
    return max(job.team.gather((time.perf_counter() - start) / len(items)))
