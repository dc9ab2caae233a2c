"""Find other shots of one scene by their pixels: shaken, cropped, mirrored, turned or brightened.

Colours and coarse layout propose a few candidates for each picture. The likeliest are laid over it, and fine
detail decides: two things of one kind share an outline, but only one scene shares its texture.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.threads import chunks, map_in_threads
from visionkit.data.alignment import (
    SIDE,
    Thumbnails,
    compare_colours,
    compare_detail,
    outlines_aligned,
    rough_warps,
    without_black_corners,
)
from visionkit.data.neighbours import Floats, near_pairs, ranks
from visionkit.data.splits import Indices, connected

THUMBNAIL_SHAPE = (SIDE, SIDE)

_FEWEST_CANDIDATES = 16
_PAIRS = 30_000  # A small set gets more candidates for each picture, up to this many in all.
_LEAF = 2048
_BATCH = 128
_ROUNDS = 8
_FEWEST_MISSES, _ALL_MISSES = 2, 1500  # A picture gives up after its share of candidates that don't fit.
# These are correlations.
_ROUGH_FIT, _SAME_DETAIL, _SAME_COLOURS, _OTHER_COLOURS = 0.85, 0.93, 0.98, 0.5
_LEAST_DETAIL, _LEAST_COLOURS = 0.15, 1.5
_SLACK_PER_DETAIL = 0.16  # Little detail agrees by chance more easily, and so must agree better.
# In fewer pixels a side, two things of one kind do look the same. Only an exact turn or mirror image counts.
_SMALL, _EXACT = 32, 0.995
_OUTLINE = 0.1  # The share of a thumbnail that a shape's outline may cover.


def thumbnail(image: Image.Image) -> Thumbnails:
    extent = image.info.get("extent")
    return np.asarray(image.resize(THUMBNAIL_SHAPE, Image.Resampling.BILINEAR, extent, reducing_gap=2).convert("L"))


def scene_groups(thumbnails: Thumbnails, fingerprints: NDArray[np.uint8], sizes: NDArray[np.integer]) -> Indices:
    """A group id for each picture: the lowest index among the shots of its scene. `sizes` is `N×2`."""
    count = len(thumbnails)
    groups = np.arange(count)
    if count < 2:
        return groups
    thumbnails = without_black_corners(thumbnails)
    candidates = _candidates(fingerprints)
    warps, fits = rough_warps(thumbnails, candidates)
    small = sizes.min(axis=1) < _SMALL
    fits[small[:, None] & small[candidates] & (fits < _EXACT)] = 0  # Saves most of the work.

    def match(batch: list[Indices]) -> NDArray[np.bool_]:
        one, place = np.array(batch).T
        pairs = np.stack([candidates[one, place], one])
        return _is_one_scene(thumbnails[pairs], fingerprints[pairs], warps[one, place], small[pairs].all(axis=0))

    misses = np.zeros(count, np.int64)
    for _ in range(_ROUNDS):  # Each picture tries its best candidate outside its group.
        fits[groups[candidates] == groups[:, None]] = 0
        one = np.flatnonzero((misses < max(_FEWEST_MISSES, _ALL_MISSES // count)) & (fits.max(axis=1) >= _ROUGH_FIT))
        if not len(one):
            break
        place = fits[one].argmax(axis=1)
        same = np.concatenate(list(map_in_threads(match, chunks(np.stack([one, place], axis=1), _BATCH))))
        fits[one, place] = 0
        misses[one[~same]] += 1
        groups = connected(
            count, [*enumerate(groups.tolist()), *zip(one[same], candidates[one, place][same], strict=True)]
        )
    return groups


def _is_one_scene(grey: Thumbnails, colour: Thumbnails, warps: Floats, small: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pictures come as `2×N`. Where noise or blur leaves no detail, a pattern of several colours may decide."""
    warps, fit = outlines_aligned(grey[0], grey[1], warps)
    same = fit >= _ROUGH_FIT
    grey, colour, warps, small = grey[:, same], colour[:, same], warps[same], small[same]
    detail_fit, detail = compare_detail(grey[0], grey[1], warps)
    colour_fit, colours = compare_colours(colour[0], colour[1], warps)
    least = np.where(small, _EXACT, np.maximum(_SAME_DETAIL, 1 - _SLACK_PER_DETAIL * detail))
    by_detail = (detail_fit >= least) & (detail >= _LEAST_DETAIL) & (colour_fit > _OTHER_COLOURS) & ~_is_plain(grey[0])
    same[same] = by_detail | ((colour_fit >= _SAME_COLOURS) & (colours >= _LEAST_COLOURS))
    return same


def _is_plain(thumbnails: Thumbnails) -> NDArray[np.bool_]:
    """Whether each is a flat shape on a flat ground. One disc fits any other, and that shows nothing."""
    darkest, lightest = thumbnails.min(axis=(1, 2), keepdims=True), thumbnails.max(axis=(1, 2), keepdims=True)
    margin = (lightest - darkest) // 7
    between = (thumbnails > darkest + margin) & (thumbnails < lightest - margin)
    return np.asarray(between.mean(axis=(1, 2)) < _OUTLINE)


def _candidates(fingerprints: NDArray[np.uint8]) -> Indices:
    """`N×K`, filled up with the picture itself. A crop may be among its original's nearest, or the other way round."""
    count = len(fingerprints)
    wanted = min(count - 1, max(_FEWEST_CANDIDATES, _PAIRS // count))
    if wanted == count - 1:
        return np.tile(np.arange(count), (count, 1))
    parts = [_descriptors(fingerprints[start : start + _BATCH]) for start in range(0, count, _BATCH)]
    found = [near_pairs(np.concatenate(each), wanted // 3 + 1, _LEAF) for each in zip(*parts, strict=True)]
    pairs = np.concatenate([*found, *(each[:, ::-1] for each in found)])
    pairs, first = np.unique(pairs[:, 0] * count + pairs[:, 1], return_index=True)
    one, other = np.divmod(pairs, count)
    place = ranks(one, first)
    table = np.repeat(np.arange(count)[:, None], wanted, axis=1)
    table[one[place < wanted], place[place < wanted]] = other[place < wanted]
    return table


def _descriptors(fingerprints: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """A histogram of colours, which no shift changes, and the strength of coarse waves. Turns change neither."""
    pixels = fingerprints[:, 1:-1, 1:-1].astype(np.float32)
    count, side = pixels.shape[:2]
    red, green, blue = np.moveaxis(pixels / (pixels.mean(axis=(1, 2, 3), keepdims=True) + 1), 3, 0)
    light, tints = (red + green + blue) / 3, [red - green, (red + green) / 2 - blue]
    # Seven bins on each axis, which share a pixel between them. They are finest near grey, where most colours lie.
    axes = np.stack([light - 1, *(np.tanh(3 * tint / (light + 0.2)) for tint in tints)]).clip(-1, 1)
    a, b, c = np.maximum(0, 1 - np.abs(3 * axes.reshape(3, count, 1, -1) - np.arange(-3, 4, dtype=np.float32)[:, None]))
    histogram = (a[:, :, None] * b[:, None]).reshape(count, -1, side**2) @ c.transpose(0, 2, 1)
    basis = np.cos(np.outer(np.arange(5), np.arange(side) + 0.5) * np.pi / side).astype(np.float32)
    waves = np.abs(basis @ np.stack([light - 1, *(2 * tint for tint in tints)], axis=1) @ basis.T)
    turned = waves.swapaxes(2, 3)
    waves = np.concatenate([waves + turned, np.abs(waves - turned)], axis=1).reshape(count, -1)
    return np.sqrt(histogram.reshape(count, -1)), waves / (np.linalg.norm(waves, axis=1, keepdims=True) + 1)
