"""Small drawn datasets with tags."""

import numpy as np
from drawn import ground
from PIL import ImageDraw

import visionkit as vk

SPOTS = {"blue": (0.2, 0.25), "red": (0.5, 0.75), "yellow": (0.8, 0.25)}


def spots(tags, rng, side=32):
    image = ground(rng, (side, side))
    for tag in tags:
        ImageDraw.Draw(image).circle(tuple(side * (SPOTS[tag] + rng.uniform(-0.04, 0.04, 2))), side / 5, tag)
    return image


def tag_sets(count):
    """Every combination in turn, from no tag to all."""
    return [[tag for bit, tag in enumerate(SPOTS) if number >> bit & 1] for number in range(count)]


def dataset(count=48, seed=0):
    rng = np.random.default_rng(seed)
    return vk.open_dataset([spots(tags, rng) for tags in tag_sets(count)], labels=tag_sets(count))


def table(folder, count=48, mistakes=None, seed=0):
    """`0.png` and so on, and a label file that gives the pictures numbered in `mistakes` those tags instead."""
    folder.mkdir()
    rows = ["image,tags"]
    for number, sample in enumerate(dataset(count, seed).samples):
        sample.picture.save(folder / f"{number}.png")
        rows.append(f"{number}.png,{(mistakes or {}).get(number, ';'.join(sample.labels))}")
    (folder / "labels.csv").write_text("\n".join(rows), "utf-8")
    return folder / "labels.csv"
