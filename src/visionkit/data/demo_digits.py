"""Noisy seven-segment digits, for the demo."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_WIDTH, _HEIGHT = 20, 32
_ENDS = {
    "a": (0, 0, 1, 0),
    "b": (1, 0, 1, 1),
    "c": (1, 1, 1, 2),
    "d": (0, 2, 1, 2),
    "e": (0, 1, 0, 2),
    "f": (0, 0, 0, 1),
    "g": (0, 1, 1, 1),
}
_LIT = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")


def draw_digit(digit: int, rng: np.random.Generator) -> Image.Image:
    ground, ink = rng.integers(0, 90, 3), rng.integers(140, 256, 3)
    image = Image.new("RGB", (_WIDTH, _HEIGHT), tuple(ground.tolist()))
    left, top, across, down, slant = rng.uniform((3, 2, 9, 10, -1), (7, 6, 11, 12, 1))
    for segment in _LIT[digit]:
        x0, y0, x1, y1 = _ENDS[segment]
        points = [(left + x * across + (1 - y) * slant, top + y * down) for x, y in ((x0, y0), (x1, y1))]
        ImageDraw.Draw(image).line(points, tuple(ink.tolist()), width=int(rng.integers(2, 4)))
    noisy = np.asarray(image) + rng.normal(0, 25, (_HEIGHT, _WIDTH, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def draw_digits(folder: Path, *, each: int) -> Path:
    """A class folder for each digit."""
    rng = np.random.default_rng(0)
    for digit in range(10):
        (folder / str(digit)).mkdir(parents=True)
        for number in range(each):
            draw_digit(digit, rng).save(folder / str(digit) / f"{number}.png")
    return folder


def draw_display(digits: str) -> Image.Image:
    rng = np.random.default_rng(1)
    return Image.fromarray(np.hstack([np.asarray(draw_digit(int(digit), rng)) for digit in digits]))
