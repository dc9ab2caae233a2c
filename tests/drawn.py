"""Small drawn datasets."""

import numpy as np
from PIL import Image, ImageDraw

import visionkit as vk

COLOURS = {"cat": (220, 60, 40), "dog": (40, 80, 220), "eel": (40, 200, 60)}


def ground(rng, size):
    """Smooth, and different enough each time that no two pictures are copies."""
    return Image.fromarray(rng.integers(90, 170, (5, 5, 3), dtype=np.uint8)).resize(size, Image.Resampling.BILINEAR)


def blob(label, rng, size=(72, 56), at=None):
    image, radius = ground(rng, size), min(size) / 4
    x, y = np.multiply(at or rng.uniform(0.3, 0.7, 2), size)
    ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), COLOURS[label])
    return image


def arrow(label, rng, size=(64, 64)):
    image, (x, y) = ground(rng, size), np.multiply(rng.uniform(0.4, 0.6, 2), size)
    reach = size[0] / 3 * (1 if label == "right" else -1)
    ImageDraw.Draw(image).polygon([(x + reach, y), (x - reach, y - reach), (x - reach, y + reach)], "black")
    return image


def dataset(draw=blob, counts=None, seed=0, **options):
    rng = np.random.default_rng(seed)
    labels = [label for label, count in (counts or {"cat": 20, "dog": 20}).items() for _ in range(count)]
    return vk.open_dataset([draw(label, rng, **options) for label in labels], labels=labels)


def class_folders(folder, **options):
    for number, sample in enumerate(dataset(**options).samples):
        (folder / sample.label).mkdir(parents=True, exist_ok=True)
        sample.picture.save(folder / sample.label / f"{number}.jpg", quality=92)
    return folder


def same_weights(one, other):
    return one.weights.keys() == other.weights.keys() and all(
        np.array_equal(array, other.weights[name]) for name, array in one.weights.items()
    )
