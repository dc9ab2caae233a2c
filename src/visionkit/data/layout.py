"""What a folder is made of: split folders, label files, or just itself."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from visionkit.base.progress import quietly, say
from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.data.formats.cells import LABEL_FILES, read_rows
from visionkit.data.formats.displays import is_display_file
from visionkit.data.formats.folders import has_class_folders, has_labels_in_names
from visionkit.data.names import (
    folded,
    has_picture_suffix,
    holds_pictures,
    is_no_class,
    split_mentioned,
    split_named,
    without_suffix,
)
from visionkit.data.resolve import Resolver, is_served
from visionkit.data.split_folders import HERE, Tree, folder_tree, split_holders, top_splits
from visionkit.data.walk import children, is_folder, picture_names
from visionkit.errors import DataError

_HEAD_ROWS = 60
_MAX_LABEL_FILES = 20  # More than this are notes on single pictures.
_RESULTS = ("submission", "prediction", "readme", "license", "licence")
_ANSWERS = re.compile(r"path,labels?,(probabilit|(.*,)?unfamiliar)")  # The header of our own tables of predictions.
_UNREAD_TEXT = (".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
_UNREAD_BINARY = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".feather", ".arrow", ".mat")
_OURS = re.compile(r"manifest\.jsonl|run\.json|visionkit.*")
_HEAD_BYTES = 1_000_000


@dataclass(frozen=True)
class Part:
    source: LabelSource
    split: str | None = None
    without: tuple[str, ...] = ()
    """The folders inside it that are parts of their own, each with its slash."""


def parts_of(source: LabelSource, *, label_files: bool | None, split: str | None = None) -> list[Part]:
    """The files and folders to read labels from.

    `label_files` is None unless the user chose a format. `split` is that of the folder, if it is known.
    """
    if not source.path.is_dir():
        return [Part(source)]
    names = picture_names(source.path)
    tree = folder_tree({tuple(name.split("/")[:-1]) for name in names})

    def inside(folder: str, its_split: str | None) -> list[Part]:
        # A validation folder inside the training folder is still held out.
        parts = parts_of(replace(source, path=source.path / folder), label_files=label_files, split=its_split)
        return [
            replace(each, split=its_split if its_split in ("val", "test") else each.split or its_split)
            for each in parts
        ]

    if label_files is not False and source.pattern is None:
        wants_table = any(option is not None for option in (source.picture_column, source.label_column, source.sheet))
        if files := _label_files(source, names, insist=bool(label_files) or wants_table):
            files, unlisted = _with_split_folders(files, tree)
            return files + [part for folder, its_split in unlisted.items() for part in inside(folder, its_split)]
        if label_files is None:
            _mention_unread(source, names)
    classes_first = label_files is False or source.pattern is not None or split is not None
    if splits := top_splits(source.path, tree, classes_first=classes_first):
        if "train" not in splits.values() and any("/" not in name for name in names) and has_labels_in_names(source):
            splits[HERE] = "train"
        here = [Part(source, "train", tuple(f"{each}/" for each in splits))] if splits.pop(HERE, None) else []
        return here + [part for folder, its_split in splits.items() for part in inside(folder, its_split)]
    holders = split_holders(tree)
    if len(holders) > 1 and len(set.intersection(*holders.values())) > 1 and not classes_first:
        raise DataError(
            f"{source.path}: {some_of(holders)} each hold splits with the same folders in them. Open the one that "
            "you mean. If they are the classes, give format='class-folders' (--format)."
        )
    if len(tree[()]) == 1 or (len(holders) == 1 and not classes_first):
        [folder] = holders or tree[()]  # It may wrap the splits or the label file.
        parts = inside(folder, split)
        no_class = holds_pictures(folder) or is_no_class(folder) or (split == "test" and folder.lower() == "unknown")
        if [part.source.path for part in parts] != [source.path / folder] or (no_class and has_class_folders(source)):
            return parts
    return [Part(source)]


def _with_split_folders(files: list[Part], tree: Tree) -> tuple[list[Part], dict[str, str]]:
    """Where label files list only some splits, as `test.csv` beside `train/cat/`, folders give the others."""
    folders = {folder: split for folder in sorted(tree[()]) if (split := split_named(folder))}
    if len(files) == 1:
        files = [replace(files[0], split=split_mentioned(files[0].source.path.stem))]
        if files[0].split is None:
            return files, {}
    listed = {file.split for file in files}
    unlisted = {
        folder: split
        for folder, split in folders.items()
        if split not in listed and (split == "train" or len(tree[folder,]) > 1)
    }
    return ([replace(files[0], split=None)] if len(files) == 1 and not unlisted else files), unlisted


def _mention_unread(source: LabelSource, names: list[str]) -> None:
    """A label file of a kind that can't be read must not give way, unnoticed, to labels from elsewhere."""
    files = [
        Path(entry.path)
        for entry in children(source.path)
        if entry.name.lower().endswith(_UNREAD_TEXT + _UNREAD_BINARY) and not _OURS.fullmatch(entry.name)
    ]
    some = [name.rpartition("/")[2].encode(errors="replace") for name in names[:: len(names) // 50 + 1]]

    def may_list_pictures(file: Path) -> bool:
        if file.suffix.lower() in _UNREAD_BINARY:
            return True
        with suppress(OSError), file.open("rb") as opened:
            head = opened.read(_HEAD_BYTES)
            return any(name in head for name in some)
        return False

    if not (unread := some_of(file.name for file in files[:_MAX_LABEL_FILES] if may_list_pictures(file))):
        return
    cause = f"{source.path} has {unread}, which may hold labels but is in no format that visionkit reads."
    if has_labels_in_names(source) and not has_class_folders(source):
        raise DataError(
            f"{cause} Save the labels as CSV, or take them from the file names with format='file-names' (--format)."
        )
    say(f"{cause} It is not used.")


def _label_files(source: LabelSource, names: list[str], *, insist: bool) -> list[Part]:
    """The label files at the top of a folder, unless its class folders say the same."""
    classes = set() if insist else _class_folders(names)
    heads = _heads(source, names, optional=bool(classes))
    if all(max(map(len, rows), default=1) == 1 and not is_display_file(file) for file, rows in heads.items()):
        return []  # Names alone say nothing that the folder doesn't.
    listed = some_of(file.path.name for file in heads)
    if not classes or _beside_training_folders(list(heads), names):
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


def _beside_training_folders(files: list[LabelSource], names: list[str]) -> bool:
    """Whether the files label only held-out folders that have no class folders, beside a training folder."""
    splits = {split_mentioned(file.path.stem) for file in files}
    ways = {tuple(name.split("/")[:-1]) for name in names}
    depths = {(split_named(way[0]), len(way)) for way in ways if way}
    return splits <= {"val", "test"} and ("train", 2) in depths and all((each, 1) in depths for each in splits)


def listing_files(source: LabelSource, names: list[str]) -> dict[LabelSource, list[list[str]]]:
    """The first rows of each readable file in a folder that lists some of these pictures."""
    with quietly(True):
        return _heads(source, names, optional=True)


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
        if rows and _ANSWERS.match(",".join(rows[0])):
            continue
        listing = [row for row in rows if any(_id(cell) in ids for cell in row)]
        if not listing and (named := [row for row in rows if any(map(has_picture_suffix, row))]):
            resolver = Resolver(file)  # An export may have changed the names.
            listing = [row for row in named if any(is_served(cell) and resolver.exists(cell) for cell in row)]
            if not listing and not is_display_file(file):
                say(f"{file.path} lists pictures that are not in its folder, and is not used.")
        suffixed = any(has_picture_suffix(cell) for row in listing for cell in row)
        if suffixed or len(listing) * 2 >= len(rows) > 0 or is_display_file(file):
            heads[file] = rows
    return heads


def _by_split(folder: LabelSource, files: list[LabelSource]) -> list[Part]:
    if len(files) == 1:
        return [Part(files[0])]
    parts = [Part(file, split_mentioned(file.path.stem)) for file in files]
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
