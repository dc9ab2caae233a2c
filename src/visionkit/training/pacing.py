"""What fits in a time limit, from timing a few pictures on this machine."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from visionkit.base.threads import core_count, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.errors import ImageError
from visionkit.features.backbones import Extractor
from visionkit.features.head import MOST_SOLVED_EXACTLY
from visionkit.training.job import Job
from visionkit.transforms import Preset

_MARGIN = 1.1
# Solving the head, in pictures through MobileNet at 224 pixels.
_SEARCH_COST, _SOLVING_COST = 700, 1 / 12_000
# The report's heat maps, and saving.
_CLOSING_PICTURES = 350


def seconds_to_read(job: Job, preset: Preset) -> float:
    sample = at_most(8 * core_count(), len(job.train)).tolist()

    def read(index: int) -> None:
        with suppress(ImageError):
            preset.store(job.train.read(index, preset.least_size))

    return 1.5 * _count(job) * _seconds_each(read, sample)


def seconds_a_picture(job: Job, extractor: Extractor, preset: Preset) -> float:
    batch = np.zeros((2, *preset.stored_shape), np.uint8)
    extractor.run(batch)
    return job.team.lead(lambda: _seconds_each(extractor.run, [batch] * 3 * core_count()) / len(batch))


def seconds_to_solve(job: Job, mobilenet_seconds: float) -> float:
    count = len(job.train)
    exact = min(count, MOST_SOLVED_EXACTLY)
    return mobilenet_seconds * (_SEARCH_COST * min(1, count / 1200) + exact**2 * _SOLVING_COST + (count - exact) / 2)


def seconds_at(job: Job, side: int, timed_side: int, timed_seconds: float) -> float:
    """A backbone's time for the whole job, scaled from another side."""
    return _MARGIN * (_count(job) + _CLOSING_PICTURES) * timed_seconds * math.pow(side / timed_side, 2.1)


def _count(job: Job) -> float:
    return (len(job.train) + len(job.val or ())) / job.team.size


def _seconds_each(work: Callable[..., object], items: Sequence[object]) -> float:
    start = time.perf_counter()
    for _ in map_in_threads(work, items):
        pass
    return (time.perf_counter() - start) / len(items)
