"""Lay one grey thumbnail over another, whatever shift, crop, turn or mirror parts them, and compare their detail.

A warp is a 3×3 affine matrix from a place in one picture to the same place in the other. Places run from -1 to 1.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from visionkit.base.threads import chunks, map_in_threads
from visionkit.data.neighbours import Floats
from visionkit.data.splits import Indices

SIDE = 32
Thumbnails = NDArray[np.uint8]

_WINDOW = 0.7  # The middle of a picture, which a shift or a turn leaves in view.
_CELLS = 6
# Where to look for that middle in the other picture: scale, degrees, and the number and reach of the shifts.
_SEARCH = [
    (1.0, 0, 7, 0.45),
    (0.82, 0, 5, 0.36),
    (0.66, 0, 7, 0.48),
    *((0.95, degrees, 3, 0.15) for degrees in (-12, 12)),
    *((scale, degrees, 1, 0.0) for scale in (1.0, 0.8) for degrees in (-35, -24, 24, 35, 45)),
]
_FLAT = 2.0  # Detail of fewer grey levels may be noise.
_GREYISH = 8.0  # The same for a colour's changes.
_INNER = slice(3, SIDE - 3)  # Turning leaves black corners.
_BLACK = 4
_BATCH = 1024


def without_black_corners(thumbnails: Thumbnails) -> Thumbnails:
    """Fill in the corners that turning leaves, whose edges would outweigh the picture."""
    cornered = np.flatnonzero((thumbnails[:, :: SIDE - 1, :: SIDE - 1] <= _BLACK).sum(axis=(1, 2)) >= 3)
    filled = thumbnails.copy()
    for part in chunks(cornered, _BATCH):
        pictures = thumbnails[part].astype(np.float32)
        known = _blurred((pictures <= _BLACK).astype(np.float32), 1) < 0.05
        weights = known.astype(np.float32) + 1e-4
        filled[part] = np.where(known, pictures, _blurred(pictures * weights, 2) / _blurred(weights, 2))
    return filled


def rough_warps(thumbnails: Thumbnails, candidates: Indices) -> tuple[Floats, Floats]:
    """The best warp from each of a picture's candidates (`N×K`) to it, by trying many, and its correlation."""
    warps, turns, to_views, to_middles = _search()
    halving = _weights(_centres(SIDE // 2), SIDE, 0.8)
    halves = np.concatenate(
        [(halving @ thumbnails[start : start + _BATCH] @ halving.T) for start in range(0, len(thumbnails), _BATCH)]
    ).reshape(len(thumbnails), -1)
    middles = _unit((halves @ to_middles).reshape(len(halves), len(turns), -1))

    def search(part: list[int]) -> tuple[Indices, Floats]:
        views = _unit((halves[part] @ to_views).reshape(len(part), len(warps), -1))
        fits = middles[candidates[part]].reshape(len(part), -1, _CELLS**2) @ views.transpose(0, 2, 1)
        fits = fits.reshape(len(part), candidates.shape[1], -1)
        best = fits.argmax(axis=2)
        return best, np.take_along_axis(fits, best[..., None], axis=2)[..., 0]

    parts = chunks(range(len(halves)), _BATCH // candidates.shape[1] + 1)
    best, scores = map(np.concatenate, zip(*map_in_threads(search, parts), strict=True))
    turn, view = np.divmod(best, len(warps))
    return warps[view] @ turns[turn].transpose(0, 1, 3, 2), scores


def outlines_aligned(sources: Thumbnails, targets: Thumbnails, warps: Floats) -> tuple[Floats, Floats]:
    """Better warps, and the correlation of the pictures' outlines under them."""
    one, other = (_band(each.astype(np.float32), 1.2, 5) for each in (sources, targets))
    warps, seen, wanted = _refined(one, other, warps, stride=2, steps=5)
    return warps, _correlation(seen, wanted)


def compare_detail(sources: Thumbnails, targets: Thumbnails, warps: Floats) -> tuple[Floats, Floats]:
    """The correlation of the pictures' fine detail, and how much of it they share, from 0 to 1."""
    one, other = (_detail(each.astype(np.float32)) for each in (sources, targets))
    _, seen, wanted = _refined(one, other, warps, stride=1, steps=3)
    return _correlation(seen, wanted), (seen * wanted).mean(axis=1)


def compare_colours(sources: Thumbnails, targets: Thumbnails, warps: Floats) -> tuple[Floats, Floats]:
    """The same for small RGB pictures. Each independent colour counts alike, so up to 3 is shared."""
    enlarging = _weights(_centres(SIDE), sources.shape[1], 0.6)
    places = _grid(_centres(SIDE)[_INNER][::2])
    one, other = (np.moveaxis(each, 3, 0) for each in (sources, targets))
    inside = _sample(enlarging @ targets[..., 0] @ enlarging.T, warps[:, :2] @ places)[1][:, None]
    rows = (len(warps), 3 * places.shape[1])

    def changes(channels: Thumbnails, at: Floats) -> Floats:
        values = np.stack([_sample(enlarging @ each @ enlarging.T, at)[0] for each in channels], axis=1) * inside
        mean = values.sum(axis=2, keepdims=True) / inside.sum(axis=2, keepdims=True).clip(1)
        return np.asarray((values - mean) * inside, np.float32)

    wanted, seen = changes(one, places[None, :2]), changes(other, warps[:, :2] @ places)
    seen *= (_length(wanted.reshape(rows)) / _length(seen.reshape(rows)))[..., None]
    both = np.concatenate([wanted, seen], axis=2)
    spread = both @ both.transpose(0, 2, 1) / both.shape[2] + _GREYISH**2 * np.eye(3, dtype=np.float32)
    whitening = np.linalg.inv(np.linalg.cholesky(spread))
    wanted, seen = ((whitening @ each).reshape(rows) for each in (wanted, seen))
    return _correlation(seen, wanted), 3 * (seen * wanted).mean(axis=1)


def _refined(one: Floats, other: Floats, warps: Floats, stride: int, steps: int) -> tuple[Floats, Floats, Floats]:
    """Better warps, by inverse compositional Lucas-Kanade, and both pictures' values where they then overlap."""
    inner = slice(_INNER.start, _INNER.stop, stride)
    places = _grid(_centres(SIDE)[inner])
    flat = (len(one), places.shape[1])
    wanted = one[:, inner, inner].reshape(flat)
    slopes = [np.gradient(one, 2 / SIDE, axis=axis)[:, inner, inner].reshape(flat) for axis in (2, 1)]
    jacobian = np.stack([slope * place for slope in slopes for place in places], axis=1)
    hessian = jacobian @ jacobian.transpose(0, 2, 1)
    damping = 1e-3 * np.trace(hessian, axis1=1, axis2=2)[:, None, None] + 1e-3
    solver = np.linalg.inv(hessian + damping * np.eye(6, dtype=np.float32)) @ jacobian
    for _ in range(steps):
        seen, inside = _sample(other, warps[:, :2] @ places)
        gain = _length(wanted * inside) / _length(seen)
        change = np.zeros_like(warps)
        change[:, :2] = (solver @ (seen * gain - wanted * inside)[..., None]).reshape(-1, 2, 3).clip(-0.2, 0.2)
        warps = warps - warps @ change  # Nearly the inverse, for so small a change.
    seen, inside = _sample(other, warps[:, :2] @ places)
    return warps, seen, wanted * inside


def _sample(pictures: Floats, places: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Bilinear values at `N×2×P` places, which are 0 outside, and whether each place is inside."""
    exact = places * (SIDE / 2) + (SIDE - 1) / 2
    within = exact.clip(1, SIDE - 2)
    inside = (within[:, 0] == exact[:, 0]) & (within[:, 1] == exact[:, 1])
    whole = np.floor(within)
    across, down = (within - whole).transpose(1, 0, 2)
    at = (whole[:, 1] * SIDE + whole[:, 0]).astype(np.intp) + SIDE**2 * np.arange(len(pictures))[:, None]
    a, b, c, d = (pictures.ravel()[offset:].take(at) for offset in (0, 1, SIDE, SIDE + 1))
    top, bottom = a + (b - a) * across, c + (d - c) * across
    return (top + (bottom - top) * down) * inside, inside


def _detail(pictures: Floats) -> Floats:
    """Fine detail at one strength everywhere, so that a bold outline can't outvote the texture round it."""
    fine = _band(pictures, 0.6, 1.5)
    return np.asarray(fine / np.sqrt(_blurred(fine**2, 2) + _FLAT**2), np.float32)


def _band(pictures: Floats, finest: float, coarsest: float) -> Floats:
    return _blurred(pictures, finest) - _blurred(pictures, coarsest)


def _blurred(pictures: Floats, radius: float) -> Floats:
    weights = _weights(_centres(SIDE), SIDE, radius)
    return weights @ pictures @ weights.T


def _weights(places: Floats, side: int, radius: float) -> Floats:
    """For each place on a line, a Gaussian's weights over `side` pixels."""
    squared = ((places[:, None] - _centres(side)) * (side / 2 / radius)) ** 2
    weights = np.exp((squared.min(axis=1, keepdims=True) - squared) / 2)
    weights[weights < 1e-4] = 0  # Tinier numbers make products very slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@cache
def _search() -> tuple[Floats, Floats, Floats, Floats]:
    """The warps to try, the eight turns and mirrors, and for both the matrix from a halved thumbnail to its views."""
    warps = []
    for scale, degrees, count, reach in _SEARCH:
        cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
        shifts = product(np.linspace(-reach, reach, count), repeat=2)
        warps += [[[cos, -sin, x], [sin, cos, y], [0, 0, 1]] for x, y in shifts]
    turns = [np.diag([x, y, 1])[order] for x in (1, -1) for y in (1, -1) for order in ([0, 1, 2], [1, 0, 2])]
    cells = _grid(_WINDOW * _centres(_CELLS))
    # A slope of light is in nearly every picture, and says nothing.
    level = np.eye(_CELLS**2, dtype=np.float32) - np.linalg.pinv(cells) @ cells

    def to_views(each: Floats) -> Floats:
        x, y = (_weights(line.ravel(), SIDE // 2, 0.8) for line in (each[:, :2] @ cells).transpose(1, 0, 2))
        views = level @ (y[:, :, None] * x[:, None, :]).reshape(len(each), _CELLS**2, -1)
        return np.asarray(views.reshape(-1, views.shape[2]).T, np.float32)

    tried, turned = np.array(warps, np.float32), np.array(turns, np.float32)
    return tried, turned, to_views(tried), to_views(turned)


def _centres(side: int) -> Floats:
    return np.asarray((np.arange(side) + 0.5) * 2 / side - 1, np.float32)


def _grid(line: Floats) -> Floats:
    """`3×P`: x, y and 1, row by row."""
    x, y = np.meshgrid(line, line)
    return np.stack([x.ravel(), y.ravel(), np.ones(x.size, np.float32)])


def _length(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-3, np.float32)


def _unit(vectors: Floats) -> Floats:
    return vectors / _length(vectors)


def _correlation(one: Floats, other: Floats) -> Floats:
    return np.asarray((_unit(one) * _unit(other)).sum(axis=1), np.float32)
