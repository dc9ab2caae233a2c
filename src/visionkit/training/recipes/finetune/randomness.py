"""Seeding that reaches dropout and the user's own transform, and leaves the user's random state as it was."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def reseed(seed: int, epoch: int, rank: int = 0) -> torch.Generator:
    """Seed the global generators for this process. Returns a generator that is the same in every process."""
    own, shared = (int(np.random.SeedSequence([seed, epoch, each]).generate_state(1)[0]) for each in (rank + 1, 0))
    random.seed(own)
    np.random.seed(own)
    torch.manual_seed(own)
    return torch.Generator().manual_seed(shared)


@contextmanager
def random_state_kept(device: str = "cpu") -> Iterator[None]:
    of_python, of_numpy, place = random.getstate(), np.random.get_state(), torch.device(device)
    with torch.random.fork_rng(devices=[place] if place.type == "cuda" else []):
        try:
            yield
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)
