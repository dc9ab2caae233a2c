"""Small pictures and folders for the data tests."""

import io
import zlib

import numpy as np
from PIL import Image


def scene(seed, size=(96, 72)):
    """A smooth picture that differs for each seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def put(root, *names):
    """Write a different picture under each name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(scene(zlib.crc32(name.encode()), (16, 12))))
    return root


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def labels_of(dataset):
    return {sample.name: sample.label for sample in dataset.samples}


def problems_of(dataset):
    return [(problem.name, problem.kind, problem.row) for problem in dataset.problems]
