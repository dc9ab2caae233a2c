"""Files that hold pictures out where the labels come from folders or names, as `test.txt` beside `cat/`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.core.samples import Sample
from visionkit.data.formats.cells import plain_text, read_rows
from visionkit.data.formats.columns import find_columns
from visionkit.data.formats.split_columns import split_of
from visionkit.data.layout import listing_files
from visionkit.data.names import folded, split_mentioned, without_suffix
from visionkit.data.walk import subfolders
from visionkit.errors import DataError


def with_listed_splits(source: LabelSource, samples: list[Sample]) -> list[Sample]:
    """The files lie in the dataset's folder, or in one of their own inside it. What they don't hold out trains."""
    names = [sample.name for sample in samples]
    tops = {name.partition("/")[0] for name in names}
    held = {}
    for folder in [source.path, *(each for each in subfolders(source.path) if each.name not in tops)]:
        for file, head in listing_files(LabelSource(path=folder, encoding=source.encoding), names).items():
            words = {file.path.stem, *(cell for row in head for cell in row)}
            may_split = any(split_mentioned(word) or "split" in word.lower() for word in words)
            if may_split and (rows := [row for row in _rows(file) if row[1] in ("val", "test")]):
                held[file.path] = rows
    if not held:
        return samples
    if len({split_mentioned(file.stem) for file in held}) < len(held):
        raise DataError(f"{source.path} has several splits: {some_of(held)}. Open one of the files.")
    ending_in = defaultdict(list)
    for at, name in enumerate(names):
        for ending in _endings(name):
            ending_in[ending].append(at)
    splits: dict[int, str | None] = {}
    for path, rows in held.items():
        for name, split in rows:
            found = next((ending_in[ending] for ending in _endings(name) if ending in ending_in), [])
            if len(found) > 1:
                fitting = some_of(names[at] for at in found)
                raise DataError(f"{path} holds out {name!r}, which could be {fitting}. Write whole paths.")
            splits |= dict.fromkeys(found, split)
    say(f"{some_of(path.name for path in held)} holds out {len(splits):,} of the pictures.")
    return [replace(sample, split=splits.get(at, "train")) for at, sample in enumerate(samples)]


def _rows(file: LabelSource) -> Iterator[tuple[str, str | None]]:
    """Each listed name with its split."""
    rows = list(read_rows(file))
    if columns := find_columns(replace(file, labels_needed=False), rows, with_splits=True):
        for number, cells in rows[columns.start :]:
            cells += [""] * (columns.width - len(cells))
            split = split_of(file, number, cells, columns.splits) or split_mentioned(file.path.stem)
            yield plain_text(cells[columns.picture]), split


def _endings(name: str) -> list[str]:
    """`a/b/1.jpg` ends in `a/b/1`, `b/1` and `1`."""
    parts = folded(without_suffix(name)).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
