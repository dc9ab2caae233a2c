"""Datasets of any size, made from real pictures."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

import visionkit as vk
from visionkit.base.threads import map_in_threads

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def fashion(folder: Path, sides: tuple[str, ...], count: int) -> Path:
    """Class folders of the first `count` pictures of Fashion-MNIST's sides, "train" and "t10k"."""
    if folder.exists():
        return folder
    pictures, labels = (
        np.concatenate(
            [
                np.frombuffer(gzip.decompress((FASHION / f"{side}-{name}").read_bytes()), "u1", offset=skip)
                for side in sides
            ]
        )
        for name, skip in (("images-idx3-ubyte.gz", 16), ("labels-idx1-ubyte.gz", 8))
    )
    for number, (picture, label) in enumerate(zip(pictures.reshape(-1, 28, 28)[:count], labels, strict=False)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / str(label) / f"{number}.png", compress_level=1)
    return folder


def photos(folder: Path, source: Path, count: int, size: tuple[int, int] = (320, 240)) -> Path:
    """Class folders of `count` JPEGs, each a different part of one of the source's pictures."""
    if folder.exists():
        return folder
    data = vk.open_dataset(source)
    order = np.random.default_rng(0).permutation(len(data))

    def make(number: int) -> None:
        index = order[number % len(data)]
        image, margins = data.read(index), np.random.default_rng(number).uniform(0, 0.2, 4)
        box = np.abs([0, 0, 1, 1] - margins) * np.tile(image.size, 2)
        (place := folder / data.samples[index].label).mkdir(parents=True, exist_ok=True)
        image.resize(size, Image.Resampling.BILINEAR, tuple(box)).save(place / f"{number}.jpg", quality=90)

    list(map_in_threads(make, range(count)))
    return folder
