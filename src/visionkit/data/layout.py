"""What a folder is made of: split folders, label files, or just itself."""

from dataclasses import dataclass, replace
from itertools import islice

from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.data.formats.cells import LABEL_FILES, read_rows
from visionkit.data.formats.displays import is_display_file
from visionkit.data.formats.folders import has_labels_in_names
from visionkit.data.names import folded, has_picture_suffix, split_named, without_suffix
from visionkit.data.walk import children, is_folder, picture_names
from visionkit.errors import DataError

_HEAD_ROWS = 60
_MAX_LABEL_FILES = 20  # More than this are notes on single pictures.
_RESULTS = ("submission", "prediction", "readme", "license", "licence")


@dataclass(frozen=True)
class Part:
    source: LabelSource
    split: str | None = None


def parts_of(source: LabelSource, *, label_files: bool | None) -> list[Part]:
    """The files and folders to read labels from. `label_files` is None unless the user chose a format."""
    if not source.path.is_dir():
        return [Part(source)]
    names = picture_names(source.path)
    may_have_files = label_files is not False and source.pattern is None
    if may_have_files and (files := _label_files(source, names, insist=bool(label_files))):
        return files
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    inner = {folder: replace(source, path=source.path / folder) for folder in folders}
    if _are_splits(folders, names):
        return [
            Part(part.source, split)
            for folder in folders
            if (split := split_named(folder))
            for part in parts_of(inner[folder], label_files=label_files)
        ]
    if len(folders) == 1:  # One folder may wrap the splits or the label file.
        parts = parts_of(inner[folders[0]], label_files=label_files)
        if parts != [Part(inner[folders[0]])]:
            return parts
    return [Part(source)]


def _are_splits(folders: list[str], names: list[str]) -> bool:
    """`train/` beside `bus/` is a class, but `train/` beside `val/` is not."""
    splits = set(map(split_named, folders))
    if len(splits - {None}) > 1 or not splits - {None}:
        return bool(splits - {None})
    nested = {name.partition("/")[0] for name in names if name.count("/") > 1}
    return None not in splits or nested == set(filter(split_named, folders))


def _label_files(source: LabelSource, names: list[str], *, insist: bool) -> list[Part]:
    """The label files at the top of a folder, unless its class folders say the same."""
    classes = set() if insist else _class_folders(names)
    heads = _heads(source, names, optional=bool(classes))
    if all(max(map(len, rows), default=1) == 1 and not is_display_file(file) for file, rows in heads.items()):
        return []  # Names alone say nothing that the folder doesn't.
    listed = some_of(file.path.name for file in heads)
    if not classes:
        parts = _by_split(source, list(heads))
        say(f"The labels come from {listed}.")
        return parts
    cells = (folded(cell).replace("\\", "/") for rows in heads.values() for row in rows for cell in row)
    if any(part in classes for cell in cells for part in cell.split("/")):
        say(f"The labels come from the folders in {source.path}. To use {listed}, open it instead.")
        return []
    raise DataError(
        f"{source.path} has both folders that could be classes ({some_of(sorted(classes))}) and a label file "
        f"({listed}). Open the label file, or give format='class-folders' (--format)."
    )


def _heads(source: LabelSource, names: list[str], *, optional: bool) -> dict[LabelSource, list[list[str]]]:
    """The first rows of each file that lists the folder's pictures."""
    files = [
        replace(source, path=source.path / entry.name)
        for entry in children(source.path)
        if entry.name.lower().endswith(LABEL_FILES)
        and not is_folder(entry)
        and not any(word in entry.name.lower() for word in _RESULTS)
    ]
    if not files or len(files) > _MAX_LABEL_FILES:
        return {}
    ids = {_id(name) for name in names}
    heads = {}
    for file in files:
        try:
            rows = [cells for _, cells in islice(read_rows(file), _HEAD_ROWS)]
        except DataError:
            if not optional and not has_labels_in_names(source):
                raise
            say(f"{file.path} can't be read as a label file, and is not used.")
            continue
        listing = [row for row in rows if any(_id(cell) in ids for cell in row)]
        suffixed = any(has_picture_suffix(cell) for row in listing for cell in row)
        if suffixed or len(listing) * 2 >= len(rows) > 0 or is_display_file(file):
            heads[file] = rows
    return heads


def _by_split(folder: LabelSource, files: list[LabelSource]) -> list[Part]:
    if len(files) == 1:
        return [Part(files[0])]
    parts = [Part(file, split_named(file.path.stem)) for file in files]
    if len({part.split for part in parts} - {None}) < len(parts):
        names = some_of((file.path.name for file in files), 12)
        raise DataError(
            f"{folder.path} has several label files: {names}. "
            f"Open the one that you mean; inside a zip, as data.zip/{files[0].path.name}."
        )
    return parts


def _id(name: str) -> str:
    return folded(without_suffix(name.replace("\\", "/").rpartition("/")[2]))


def _class_folders(names: list[str]) -> set[str]:
    """The folders that would be classes, if there are at least two."""
    ways = {tuple(name.split("/")[:-1][:2]) for name in names}
    classes = {folded(folder) for way in ways for folder in [part for part in way if not split_named(part)][:1]}
    return classes if len(classes) > 1 else set()
