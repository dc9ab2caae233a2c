"""Labels that the folders or the files' own names give."""

import re
from collections.abc import Iterator

from visionkit.core.label_format import Entry, LabelSource
from visionkit.data.names import is_no_class, natural_order, without_suffix
from visionkit.data.walk import picture_names
from visionkit.errors import DataError, SettingsError

_LABEL_THEN_NUMBER = re.compile(r"(.*?[^\W_])[._ -]+\(?\d+\)?|([^\W\d_]+)\d+")
# What cameras, phones and scripts call any picture, and names that hold a date or a hash.
_NO_LABEL = re.compile(
    r"(?i)(img|image|im|dsc[nf]?|dji|gopr|pxl|p|pic|picture|photo|frame|scan|screenshot|file|sample|untitled"
    r"|download|images|capture|test|train|val|img_e|whatsapp image|mmexport|微信图片|图片|截图|屏幕截图)"
    r"([\W_]*\d.*)?|.*\d{4}.*|[\W\d_]+"
)


def is_folder(source: LabelSource) -> bool:
    return source.path.is_dir()


def has_class_folders(source: LabelSource) -> bool:
    if not is_folder(source) or source.pattern is not None:
        return False
    names = picture_names(source.path)
    folders = {name.partition("/")[0] for name in names if "/" in name}
    return len(folders) > 1 or sum("/" in name for name in names) * 2 > len(names)


def read_class_folders(source: LabelSource) -> Iterator[Entry]:
    names = _names(source)
    folders = {name.partition("/")[0] for name in names if "/" in name}
    classes = {folder for folder in folders if not is_no_class(folder)}
    if len(classes) > 2:  # Beside one other folder, as `images` and `text`, it may well be a class.
        classes = {folder for folder in classes if folder.lower() not in ("images", "imgs")}
    for name in names:
        folder, inside, _ = name.partition("/")
        yield Entry(name=name, label=(folder.strip() or folder) if inside and folder in classes else None)


def has_labels_in_names(source: LabelSource) -> bool:
    if not is_folder(source):
        return False
    if source.pattern is not None:
        return True
    names = picture_names(source.path)
    labels = [label for name in names if (label := _usual_label(name))]
    return len(labels) * 2 > len(names) and len(set(labels)) <= max(3, len(labels) // 2)


def read_file_names(source: LabelSource) -> list[Entry]:
    names = _names(source)
    if source.pattern is None:
        return [Entry(name=name, label=_usual_label(name)) for name in names]
    labels = matches("pattern", source.pattern, names)
    return [Entry(name=name, label=label) for name, label in zip(names, labels, strict=True)]


def read_unlabelled(source: LabelSource) -> Iterator[Entry]:
    return (Entry(name=name) for name in _names(source))


def matches(option: str, pattern: str, names: list[str]) -> list[str | None]:
    """The pattern's first group in each file's name, or in its whole relative path if it has a slash."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise SettingsError(f"{option}={pattern!r} is not a regular expression: {error}.") from error
    if not expression.groups:
        raise SettingsError(f"{option}={pattern!r} needs brackets round the part to take, as in '^(.+)_\\d+'.")
    group = expression.groupindex.get("label", 1)
    found = (expression.search(name if "/" in pattern else name.rpartition("/")[2]) for name in names)
    parts = [(each[group] or None) if each else None for each in found]
    if names and not any(parts):
        raise DataError(f"{option}={pattern!r} fits no name. The first is {names[0]!r}.")
    return parts


def _names(source: LabelSource) -> list[str]:
    return natural_order(picture_names(source.path))


def _usual_label(name: str) -> str | None:
    """`cat.12.jpg`, `pitted_surface_7.jpg`, `cat (3).jpg` or `cat12.jpg`."""
    found = _LABEL_THEN_NUMBER.fullmatch(without_suffix(name.rpartition("/")[2]))
    label = found and (found[1] or found[2])
    return label if label and not _NO_LABEL.fullmatch(label) else None
