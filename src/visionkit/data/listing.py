"""From a file or folder to its rows: choose the label format, read it, and find each picture."""

import mimetypes
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from visionkit.base.progress import say
from visionkit.base.text import counted, did_you_mean, some_of
from visionkit.core.label_format import Entry, LabelFormat, LabelSource
from visionkit.core.samples import Problem, Sample
from visionkit.data.archives import unpacked
from visionkit.data.extras import extras
from visionkit.data.formats.cells import WORKBOOKS
from visionkit.data.layout import Part, parts_of
from visionkit.data.names import composed, has_picture_suffix, natural_order, split_mentioned, without_suffix
from visionkit.data.resolve import Resolver
from visionkit.data.split_folders import classes_with_splits, with_inner_splits
from visionkit.data.split_lists import with_listed_splits
from visionkit.data.walk import picture_names
from visionkit.errors import DataError, PluginError, VisionkitError
from visionkit.plugins.registry import Provided, installed

Listed = list[Sample | Problem]

LAYOUTS = (
    "visionkit reads class folders (cat/1.jpg, also under train/, val/ and test/), labels in file names "
    "(cat.12.jpg), 'name label' lists, CSV and .xlsx tables, and a zip of any of these."
)
_FOLDER_FORMATS = ("class-folders", "file-names", "unlabelled")
_COLUMNS = {"images", "encoding", "picture_column", "label_column"}
_OPTIONS_READ = {
    "file-names": {"pattern"},
    "display-digits": {"images", "encoding", "characters"},
    "list": _COLUMNS,
    "table": _COLUMNS,
}
READING_OPTIONS = frozenset({"sheet"}.union(*_OPTIONS_READ.values()))


class Listing(NamedTuple):
    rows: Listed
    """A sample or a problem for each row, in order."""
    read_as: str
    options: frozenset[str]
    """Those of `READING_OPTIONS` that the format goes by."""


def located(source: LabelSource) -> LabelSource:
    """The source with absolute paths that exist, and with a zip unpacked."""
    path = source.path.expanduser()
    if archive := next(filter(_is_zip, path.parents), None):
        inner, folder = path.relative_to(archive), unpacked(archive, source.encoding)
        path = (folder.parent if inner.parts[0] == folder.name else folder) / inner
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for some names.)
        near: list[str] = []
        with suppress(OSError, ValueError):
            near = [each.name for each in path.parent.iterdir()]
        raise DataError(f"{path} does not exist.{did_you_mean(path.name, near)} {LAYOUTS}")
    path = path.absolute()
    if _is_zip(path):
        path = unpacked(path, source.encoding)
    if source.images is None:
        return replace(source, path=path)
    for images in ((path if path.is_dir() else path.parent) / source.images, source.images.expanduser()):
        if images.is_dir():
            return replace(source, path=path, images=images.absolute())
        if _is_zip(images):
            return replace(source, path=path, images=unpacked(images, source.encoding))
    raise DataError(f"images= (--images) must be a folder, and {source.images} is not one.")


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def list_source(source: LabelSource, format: str | None) -> Listing:
    """`source` is already located."""
    if format is not None:
        chosen = installed().find(LabelFormat, format)
        if not chosen.built_in:
            return Listing(_read(chosen, Part(source)), format, READING_OPTIONS)
        return _read_built_in(source, chosen)
    try:
        return _read_built_in(source, None)
    except DataError:
        # Plugins are asked last, so that installing one never changes how readable data is read.
        fitting = [each for each in installed().all(LabelFormat) if not each.built_in and _claims(each, source)]
        if not fitting:
            raise
    if len(fitting) > 1:
        names = some_of(each.full_name for each in fitting)
        raise DataError(f"Several plugins can read {source.path}: {names}. Choose with format= (--format).")
    return Listing(_read(fitting[0], Part(source)), fitting[0].record.name, READING_OPTIONS)


def _claims(plugin: Provided[LabelFormat], source: LabelSource) -> bool:
    try:
        return plugin.record.recognises(source)
    except Exception:  # A broken plugin must not hide the built-in format's message.
        return False


def _read_built_in(source: LabelSource, chosen: Provided[LabelFormat] | None) -> Listing:
    name = chosen.record.name if chosen else None
    label_files = None if name is None else name not in _FOLDER_FORMATS
    parts = [Part(source)] if name == "unlabelled" else parts_of(source, label_files=label_files)
    listed: Listed = []
    formats, options = set(), set()
    for part in parts:
        format = (
            chosen
            if chosen and (part.source.path.is_file() or not label_files or len(parts) == 1)
            else _recognised(part.source)
        )
        rows = _read(format, part)
        as_listed = len(parts) == 1 and (part.source.path.is_file() or part.source == source)
        listed += rows if as_listed else (_named_from(source.path, row) for row in rows)
        formats.add(format.record.name)
        read = _OPTIONS_READ.get(format.record.name, set())
        options |= read - {"encoding"} | {"sheet"} if part.source.path.suffix.lower() in WORKBOOKS else read
    if all(part.source.path.is_dir() and part.source != source for part in parts):
        listed += _strays(source.path, parts)
    samples = [row for row in listed if isinstance(row, Sample)]
    from_folders = name != "unlabelled" and all(part.source.path.is_dir() for part in parts)
    if from_folders and not any(sample.split in ("val", "test") for sample in samples):
        try:
            listed = [*with_listed_splits(source, samples), *(row for row in listed if isinstance(row, Problem))]
        except DataError as error:
            if chosen is None:
                raise DataError(
                    f"{error} To read the folders alone, give format='class-folders' (--format)."
                ) from error
            say(f"Nothing is held out. {error}")
    return Listing(listed, " and ".join(sorted(formats)), frozenset(options))


def _recognised(source: LabelSource) -> Provided[LabelFormat]:
    for each in installed().all(LabelFormat):
        if each.built_in and each.record.recognises(source):
            return each
    if has_picture_suffix(source.path.name):
        raise DataError(f"{source.path} is one picture, not a dataset. {LAYOUTS}")
    kind = mimetypes.guess_type(source.path.name)[0] or ""
    found = "a video; save its frames as pictures" if kind.startswith("video/") else f"a {source.path.suffix} file"
    raise DataError(f"{source.path} is in no known format: it is {found}. {LAYOUTS}")


def _named_from(root: Path, row: Sample | Problem) -> Sample | Problem:
    """Parts may use the same names, so name the picture from the dataset's folder."""
    if row.path is None or not row.path.is_relative_to(root):
        return row
    return replace(row, name=row.path.relative_to(root).as_posix())


def _strays(root: Path, parts: list[Part]) -> Iterator[Problem]:
    inside = tuple(f"{part.source.path.relative_to(root).as_posix()}/" for part in parts)
    for name in natural_order(name for name in picture_names(root) if not name.startswith(inside)):
        yield Problem(name=name, kind="stray", reason="it is in none of the split folders", path=root / name)


def _entries(format: Provided[LabelFormat], source: LabelSource) -> list[Entry]:
    try:
        entries = list(format.record.read(source))
        for entry in () if format.built_in else entries:
            texts = (entry.name, "" if entry.label is None else entry.label, *(entry.labels or ()))
            if not all(isinstance(text, str) for text in texts):
                raise TypeError(f"names and labels must be text, in {entry}")
            if entry.labels is not None and (isinstance(entry.labels, str) or entry.label is not None):
                raise TypeError(f"labels is a tuple of tags, in place of label, in {entry}")
    except Exception as error:
        if format.built_in or isinstance(error, VisionkitError):
            raise
        raise PluginError(f"The label format {format.full_name} failed on {source.path}: {error!r}.") from error
    if not entries:
        inside = sorted(each.name for each in source.path.glob("*"))
        held = f" It holds {some_of(inside) or 'nothing'}." if source.path.is_dir() else ""
        raise DataError(f"No pictures were found in {source.path}.{held} {LAYOUTS}")
    return entries


def _read(format: Provided[LabelFormat], part: Part) -> Listed:
    source = part.source
    entries = [entry for entry in _entries(format, source) if not entry.name.startswith(part.without)]
    walked = format.built_in and format.record.name in _FOLDER_FORMATS
    resolver = Resolver(source, part.split)
    if not walked:
        resolver.choose_folder([entry.name for entry in entries])
    labels = {label: composed(label) for label in {entry.label for entry in entries} if label}
    finds_labels = walked and source.labels_needed
    left_out = extras([entry.name for entry in entries]) if finds_labels else {}
    listed: Listed = []
    for entry in entries:
        if reason := left_out.get(entry.name):
            listed.append(Problem(name=entry.name, kind="stray", reason=reason, path=source.path / entry.name))
            continue
        name = entry.name if walked else entry.name.replace("\\", "/")
        files = [source.path / name] if walked else resolver.find(name)
        if len(files) != 1:
            listed.append(_not_found(source, entry, name, resolver))
            continue
        listed.append(
            Sample(
                path=files[0],
                label=entry.label and labels[entry.label],
                tags=None if entry.labels is None else tuple(composed(tag) for tag in entry.labels if tag),
                name=name,
                split=part.split
                if part.split in ("val", "test") and entry.split == "train"
                else entry.split or part.split,
                group=entry.group,
                row=entry.row,
            )
        )
    if not walked:
        _require_most(source, listed, resolver)
    # A file that is itself one split, or that gives each row's, knows better than the pictures' folders.
    told = any(entry.split for entry in entries) or (not walked and split_mentioned(source.path.stem))
    if told or part.split in ("val", "test") or not source.labels_needed or not format.built_in:
        return listed
    samples = [row for row in listed if isinstance(row, Sample)]
    is_table = format.record.name == "table"
    if not is_table and source.pattern is None and (both := classes_with_splits(labels.values())):
        samples = [
            replace(each, label=both[each.label][0], split=both[each.label][1]) if each.label else each
            for each in samples
        ]
    else:
        samples = with_inner_splits(samples)
    return [*samples, *(row for row in listed if isinstance(row, Problem))]


def _not_found(source: LabelSource, entry: Entry, name: str, resolver: Resolver) -> Problem:
    place = f"{source.path.name}, row {entry.row}" if entry.row else source.path.name
    hint = ""
    if files := resolver.find(name):
        kind, reason = "ambiguous", f'"{name}" could be {" or ".join(map(str, files))}'
    else:
        kind, reason = "missing", f'"{name}" does not exist' if name else "it names no picture"
        if near := resolver.find(without_suffix(name)):
            hint = f' Did you mean "{near[0].name}"?'
    return Problem(name=name, kind=kind, reason=f"{place}: {reason}.{hint}", row=entry.row)


def _require_most(source: LabelSource, listed: Listed, resolver: Resolver) -> None:
    """Many missing files mean a wrong folder. A list for prediction only has to find one."""
    lost = [row for row in listed if isinstance(row, Problem)]
    if len(lost) < len(listed) and (len(lost) * 2 <= len(listed) or not source.labels_needed):
        return
    if lost[0].kind == "ambiguous":
        raise DataError(f"{lost[0].reason} Write the whole names, or choose a folder with images= (--images).")
    tried = some_of((folder.path / row.name[:200] for row in lost[:3] for folder in resolver.folders[:2]), 6)
    raise DataError(
        f"{source.path}: {len(lost):,} of its {counted(len(listed), 'picture')} can't be found. "
        f"{lost[0].reason[:300]} Tried {tried}, and the folders nearby. "
        "Name the pictures' folder with images= (--images)."
    )
