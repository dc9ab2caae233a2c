"""Decode each picture once, through the cache, and find those that can't be used."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.base.threads import chunks, map_in_threads
from visionkit.core.samples import Problem, Sample
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.decode import Decoding
from visionkit.data.digests import Stamp, file_digest, stamp_of
from visionkit.data.duplicates import FINGERPRINT_SHAPE, FINGERPRINT_SIDE, fingerprint
from visionkit.data.reader import Loader
from visionkit.data.rows import Rows
from visionkit.data.scenes import THUMBNAIL_SHAPE, thumbnail
from visionkit.errors import ImageError
from visionkit.transforms import Preset

# Raise this whenever the decoder, the fingerprint or a preset's shrinking gives other pixels.
PIXELS_VERSION = 2
_LARGE_FILE = 300_000


class Readable(Protocol):
    """What reading needs of a dataset."""

    samples: Sequence[Sample]
    loader: Loader | None

    @property
    def decoding(self) -> Decoding: ...

    def read(self, index: int, at_least: tuple[int, int] | None = None) -> Image.Image: ...


@dataclass(frozen=True)
class Screened:
    usable: list[int]
    """The positions of the usable pictures."""
    digests: list[str]
    """Those of the usable pictures."""
    problems: list[Problem]
    identity: object
    rows: Rows
    """For every position: `size`, `taken`, `fingerprint`, `thumbnail` and, with a preset, `pixels`."""


def screen(dataset: Readable, preset: Preset | None = None, processes: ProcessGroup = SINGLE_PROCESS) -> Screened:
    """Decode in threads, through the cache. With a `preset`, the pixels are kept at its size."""
    digests, stamps, failures = digest_all(dataset)
    fields: list[tuple[Any, ...]] = [
        ("size", np.int32, 2),
        ("taken", np.float64),
        ("see_through", np.bool_),
        ("fingerprint", np.uint8, FINGERPRINT_SHAPE),
        ("thumbnail", np.uint8, THUMBNAIL_SHAPE),
    ]
    at_least = preset.least_size if preset else (FINGERPRINT_SIDE, FINGERPRINT_SIDE)
    if preset:
        fields.append(("pixels", np.uint8, preset.stored_shape))
    dtype = np.dtype(fields)
    decoding = asdict(dataset.decoding)
    identity = None if dataset.loader else [PIXELS_VERSION, PIL.__version__, decoding, preset and preset.geometry]

    def decode(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
        rows, reasons = np.zeros(len(positions), dtype), {}
        for row, position in zip(rows, positions, strict=True):
            try:
                image = dataset.read(position, at_least=at_least)
                if stamps[position] != stamp_of(dataset.samples[position].path):
                    raise ImageError("The file changed while it was being read.")
            except ImageError as error:
                reasons[position] = str(error)
                continue
            row["size"] = image.info.get("full_size", image.size)
            row["taken"], row["see_through"] = image.info.get("taken", np.nan), "see_through" in image.info
            row["fingerprint"], row["thumbnail"] = fingerprint(image), thumbnail(image)
            if preset:
                row["pixels"] = preset.store(image)
        return rows, reasons

    # Camera files go one at a time, so that no thread waits long for another.
    large = sum(stamp.size for stamp in stamps if stamp) > _LARGE_FILE * len(stamps)
    step = CachedStep(title="Reading", dtype=dtype, identity=identity, compute=decode, batch=1 if large else 8)
    rows, undecoded = cached_rows(step, digests, processes)
    problems = _problems(dataset, digests, failures | undecoded)
    kept = [position for position in range(len(digests)) if position not in problems]
    if faded := [dataset.samples[at].name for at in np.compress(rows.take("see_through", kept), kept)]:
        say(
            f"These are partly transparent all over, and so look washed out: {some_of(faded)}. If their fourth band "
            "is infrared or the like, save them as RGB, or give loader=lambda path: Image.open(path).convert('RGB')."
        )
    return Screened(kept, [digests[at] for at in kept], list(problems.values()), identity, rows)


def digest_all(dataset: Readable) -> tuple[list[str], list[Stamp | None], dict[int, str]]:
    """Each picture's digest and file stamp, and the reason for those that have no content to digest."""
    failures: dict[int, str] = {}

    def digest(position: int) -> tuple[str, Stamp | None]:
        path = dataset.samples[position].path
        stamp = stamp_of(path)
        try:
            if path:
                return file_digest(path), stamp
            image = dataset.read(position)
            return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:32], stamp
        except (OSError, ImageError) as error:
            failures[position] = str(error)
            return f"{position:032x}", stamp

    parts = chunks(range(len(dataset.samples)), min(256, len(dataset.samples) // 32 + 1))
    batches = map_in_threads(lambda batch: list(map(digest, batch)), parts)
    found = [each for batch in batches for each in batch]
    return [key for key, _ in found], [stamp for _, stamp in found], failures


def _problems(dataset: Readable, digests: list[str], failures: dict[int, str]) -> dict[int, Problem]:
    labels_of = defaultdict(set)
    for sample, digest in zip(dataset.samples, digests, strict=True):
        if sample.caption is not None:
            labels_of[digest].add(sample.caption)
    problems = {}
    for position, (sample, digest) in enumerate(zip(dataset.samples, digests, strict=True)):
        if position in failures:
            kind, reason = "unreadable", failures[position]
        elif not sample.labelled and labels_of:
            kind, reason = "unlabelled", "It has no label."
        elif len(labels_of.get(digest, ())) > 1:
            kind, reason = ("conflict", f"The same picture is labelled {' and '.join(sorted(labels_of[digest]))}.")
        else:
            continue
        problems[position] = Problem(name=sample.name, kind=kind, reason=reason, path=sample.path, row=sample.row)
    return problems
