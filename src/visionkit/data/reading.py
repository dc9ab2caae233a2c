"""Read a dataset's pictures once: leave out those that can't be used, and keep the rest shrunk."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL
from numpy.typing import NDArray

from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.base.threads import chunks, map_in_threads
from visionkit.base.vectors import at_most
from visionkit.core.samples import Problem
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.decode import picture_size
from visionkit.data.duplicates import FINGERPRINT_SHAPE, FINGERPRINT_SIDE, copy_groups, fingerprint
from visionkit.data.rows import Indices, Rows
from visionkit.data.splits import join_groups
from visionkit.errors import ImageError

if TYPE_CHECKING:
    from visionkit.data.dataset import ImageDataset
    from visionkit.transforms import Preset

# Raise this whenever the decoder, the fingerprint or a preset's shrinking gives other pixels.
PIXELS_VERSION = 1
_MEASURED = 101
_LARGE_FILE = 300_000

Stamp = tuple[int, int] | None
"""A file's size and time of change."""


@dataclass(frozen=True)
class DecodedImages:
    """The usable pictures of a dataset, in its order."""

    dataset: ImageDataset[Any]
    digests: list[str]
    identity: object
    """What the pixels depend on besides the files; None if that includes the user's code."""
    _rows: Rows
    _positions: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.digests)

    def pixels(self, indices: Indices) -> NDArray[np.uint8]:
        """The shrunk pictures, `N×H×W×C`."""
        return self._rows.take("pixels", self._positions[indices])

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """Each picture's own width and height."""
        return self._rows.take("size", self._positions)

    @property
    def fingerprints(self) -> NDArray[np.uint8]:
        return self._rows.take("fingerprint", self._positions)

    @cached_property
    def copies(self) -> NDArray[Any]:
        """A number for each picture, shared by its copies."""
        return copy_groups(self.fingerprints, self.sizes)

    @cached_property
    def groups(self) -> NDArray[Any]:
        """A number for each picture, shared by all that must stay on one side of a split."""
        return join_groups(self.copies, [sample.group for sample in self.dataset.samples])

    def subset(self, indices: Indices) -> DecodedImages:
        listed = [int(index) for index in indices]
        return replace(
            self,
            dataset=self.dataset.subset(listed),
            digests=[self.digests[index] for index in listed],
            _positions=self._positions[listed],
        )


def read_pictures(
    dataset: ImageDataset[Any], preset: Preset | None = None, processes: ProcessGroup = SINGLE_PROCESS
) -> DecodedImages:
    """Decode in threads, through the cache. With a `preset`, the pixels are kept at its size."""
    digests, stamps, failures = _digest_all(dataset)
    fields: list[tuple[Any, ...]] = [("size", np.int32, 2), ("fingerprint", np.uint8, FINGERPRINT_SHAPE)]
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
                if stamps[position] != _stamp(dataset, position):
                    raise ImageError("The file changed while it was being read.")
            except ImageError as error:
                reasons[position] = str(error)
                continue
            row["size"] = image.info.get("full_size", image.size)
            row["fingerprint"] = fingerprint(image)
            if preset:
                row["pixels"] = preset.store(image)
        return rows, reasons

    # Camera files go one at a time, so that no thread waits long for another.
    large = sum(stamp[0] for stamp in stamps if stamp) > _LARGE_FILE * len(stamps)
    work = CachedStep(title="Reading", dtype=dtype, identity=identity, compute=decode, batch=1 if large else 8)
    rows, undecoded = cached_rows(work, digests, processes)
    problems = _problems(dataset, digests, failures | undecoded)
    kept = [position for position in range(len(digests)) if position not in problems]
    usable = dataset.subset(kept, problems=[problems[position] for position in sorted(problems)])
    return DecodedImages(usable, [digests[at] for at in kept], identity, rows, np.array(kept, dtype=np.intp))


def usual_size(dataset: ImageDataset[Any]) -> tuple[int, int]:
    """The median height and width of some of the pictures, from their headers."""
    sizes = []
    for index in at_most(_MEASURED, len(dataset)).tolist():
        with suppress(ImageError):
            sizes.append(dataset.read(index).size if dataset.loader else picture_size(dataset.samples[index].source))
    width, height = np.sort(sizes or [(1, 1)], axis=0)[len(sizes) // 2].tolist()
    return height, width


def content_digests(dataset: ImageDataset[Any]) -> list[str]:
    return _digest_all(dataset)[0]


def _stamp(dataset: ImageDataset[Any], position: int) -> Stamp:
    path = dataset.samples[position].path
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_size, status.st_mtime_ns)


def _digest_all(dataset: ImageDataset[Any]) -> tuple[list[str], list[Stamp], dict[int, str]]:
    """Each picture's digest and file stamp, and the reason for those that have no content to digest."""
    failures: dict[int, str] = {}

    def digest(position: int) -> tuple[str, Stamp]:
        stamp, path = _stamp(dataset, position), dataset.samples[position].path
        try:
            if path:
                with path.open("rb", buffering=0) as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()[:32], stamp
            image = dataset.read(position)
            return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:32], stamp
        except (OSError, ImageError) as error:
            failures[position] = str(error)
            return f"{position:032x}", stamp

    parts = chunks(range(len(dataset)), min(256, len(dataset) // 32 + 1))
    batches = map_in_threads(lambda batch: list(map(digest, batch)), parts)
    found = [each for batch in batches for each in batch]
    return [key for key, _ in found], [stamp for _, stamp in found], failures


def _problems(dataset: ImageDataset[Any], digests: list[str], failures: dict[int, str]) -> dict[int, Problem]:
    labels_of = defaultdict(set)
    for sample, digest in zip(dataset.samples, digests, strict=True):
        if sample.label is not None:
            labels_of[digest].add(sample.label)
    problems = {}
    for position, (sample, digest) in enumerate(zip(dataset.samples, digests, strict=True)):
        if position in failures:
            kind, reason = "unreadable", failures[position]
        elif sample.label is None and labels_of:
            kind, reason = "unlabelled", "It has no label."
        elif len(labels_of.get(digest, ())) > 1:
            kind, reason = ("conflict", f"The same picture is labelled {' and '.join(sorted(labels_of[digest]))}.")
        else:
            continue
        problems[position] = Problem(name=sample.name, kind=kind, reason=reason, path=sample.path, row=sample.row)
    return problems
