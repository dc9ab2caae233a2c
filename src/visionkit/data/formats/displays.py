"""A line per display: its last characters label the next crops, in numeric order."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from visionkit.base.text import counted, some_of
from visionkit.core.label_format import Entry, LabelSource
from visionkit.data.formats.cells import lines_of
from visionkit.data.names import has_picture_suffix, split_named, without_suffix
from visionkit.data.resolve import Resolver
from visionkit.data.walk import children, subfolders
from visionkit.errors import DataError, SettingsError

_USUAL_CHARACTERS = 5
_HEAD_LINES = 60
_ENDS_IN_READING = re.compile(rf"(.*?)[\s,;]*\d{{{_USUAL_CHARACTERS}}}")


def is_display_file(source: LabelSource) -> bool:
    """Lines that end in five digits, beside numbered crops which those lines don't simply list."""
    if not source.path.is_file():
        return False
    if source.characters is not None:
        return True
    if source.path.suffix.lower() != ".txt":
        return False
    head = [_ENDS_IN_READING.fullmatch(line) for _, line in islice(_lines(source), _HEAD_LINES)]
    readings = [found for found in head if found]
    if len(readings) * 2 <= len(head) or not (folders := _crop_folders(source)):
        return False
    resolver = Resolver(source)
    if sum(resolver.exists(found[1]) or resolver.exists(found[0]) for found in readings) * 2 <= len(readings):
        return True
    if _USUAL_CHARACTERS * sum(1 for _ in _lines(source)) in (len(_crops(folder)) for folder in folders):
        raise DataError(
            f"{source.path} could be a list of names and labels, or a line per five-digit display. "
            "Choose with format='list' or format='display-digits' (--format)."
        )
    return False


def read_displays(source: LabelSource) -> Iterator[Entry]:
    width = _USUAL_CHARACTERS if source.characters is None else source.characters
    if width < 1:
        raise SettingsError(f"characters must be at least 1, not {width}.")
    lines = list(_lines(source))
    for number, line in lines:
        reading = line[-width:]
        if len(reading) < width or re.search(r"[\s,;]", reading) or has_picture_suffix(line):
            raise DataError(
                f"{source.path}, row {number}: {line[-60:]!r} does not end in {counted(width, 'character')} "
                "of a display. Mend the line, or give their number with characters= (--characters)."
            )
    folder = _crop_folder(source)
    crops = _crops(folder)
    _check_numbering(folder, crops)
    if len(crops) != width * len(lines):
        raise DataError(
            f"{source.path} labels {counted(width * len(lines), 'crop')} ({counted(len(lines), 'line')} of "
            f"{width}), but {folder} holds {len(crops):,}. Labels pair with crops by position, so the counts "
            "must agree. If a display has another number of characters, give characters= (--characters)."
        )
    prefix = "" if folder in (source.images, source.path.parent) else f"{folder.name}/"
    for position, (_, name) in enumerate(crops):
        number, line = lines[position // width]
        yield Entry(name=prefix + name, label=line[-width:][position % width], row=number)


def _lines(source: LabelSource) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(map(str.strip, lines_of(source)), 1) if line)


def _crops(folder: Path) -> list[tuple[int, str]]:
    names = (entry.name for entry in children(folder) if has_picture_suffix(entry.name))
    return sorted((int(without_suffix(name)), name) for name in names if without_suffix(name).isdecimal())


def _crop_folders(source: LabelSource) -> list[Path]:
    home = source.path.parent
    return [folder for folder in ([source.images] if source.images else [home, *subfolders(home)]) if _crops(folder)]


def _crop_folder(source: LabelSource) -> Path:
    folders = _crop_folders(source)
    stem = source.path.stem
    namesakes = [each for each in folders if (split_named(each.name) or each.name) == (split_named(stem) or stem)]
    if len(namesakes or folders) == 1:
        return (namesakes or folders)[0]
    found = f"could be in {some_of(folders)}" if folders else f"are not in {source.images or source.path.parent}"
    raise DataError(f"{source.path}: its crops (0.jpg, 1.jpg, …) {found}. Name their folder with images= (--images).")


def _check_numbering(folder: Path, crops: list[tuple[int, str]]) -> None:
    advice = "Labels pair with crops by position, so every later label would be wrong."
    if crops[0][0] > 1:
        raise DataError(f"{folder}: the crops start at {crops[0][1]}, not at 0 or 1, which leaves a gap. {advice}")
    for (number, name), (following, next_name) in pairwise(crops):
        if following == number:
            raise DataError(f"{folder}: {name} and {next_name} have the same number. {advice}")
        if following > number + 1:
            raise DataError(f"{folder}: there is a gap, with no crop {number + 1} after {name}. {advice}")
