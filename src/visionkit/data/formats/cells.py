"""The one table reader: any delimited text, list or workbook, as numbered rows of text cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from visionkit.core.label_format import LabelSource
from visionkit.data.names import PICTURE_SUFFIX, has_picture_suffix
from visionkit.errors import DataError

Row = tuple[int, list[str]]

MAX_ROWS = 2_000_000
MAX_COLUMNS = 16_384
WORKBOOKS = (".xlsx", ".xlsm")
LABEL_FILES = (".csv", ".tsv", ".txt", ".lst", ".list", ".tab", *WORKBOOKS)

SPACE = " "
_SEPARATORS = ("\t", ";", ",", "，", "|")
_HEAD_LINES = 60
_MAX_LINE = 1_000_000
_END = "\0"  # Never in the text. If it doesn't come back as a row, a quote was left open.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NAME_THEN_LABEL = re.compile(rf"(.*{PICTURE_SUFFIX}[\"']?)\s+(.+)")
_NUMBERS = re.compile(r"[-\d.]+(\s+[-\d.]+)+")
_SPREADSHEET_TEXT = re.compile(r"^'(?=[-=+@])|^=\"(.*)\"$")


def read_rows(source: LabelSource, separator: str | None = None) -> Iterator[Row]:
    """The rows that hold anything. Cells are stripped, and stay text."""
    if source.path.suffix.lower() in WORKBOOKS:
        from visionkit.data.formats.workbooks import workbook_rows

        rows = workbook_rows(source)
    else:
        rows = _text_rows(source, separator)
    for number, raw in rows:
        if number > MAX_ROWS:
            raise _too_long(source)
        if len(raw) > MAX_COLUMNS:
            raise DataError(f"{source.path}, row {number}: it has more than the limit of {MAX_COLUMNS:,} columns.")
        cells = [cell.strip() for cell in raw]
        if any(cells):
            yield number, cells


def plain_text(cell: str) -> str:
    """Undo what keeps a spreadsheet from changing a cell: `'=1+1` or `="007"`."""
    return _SPREADSHEET_TEXT.sub(r"\1", cell) if cell.startswith(("'", "=")) else cell


def lines_of(source: LabelSource) -> Iterator[str]:
    text = source.text()
    if text.count("\n") > MAX_ROWS:
        raise _too_long(source)
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > _MAX_LINE:
            raise DataError(f"{source.path}, row {number}: it is longer than the limit of {_MAX_LINE:,} characters.")
        yield line[0]


def separator_of(source: LabelSource) -> str:
    """The separator that best cuts picture names free, or else that gives rows of one width. A workbook has none."""
    if source.path.suffix.lower() in WORKBOOKS:
        return ""
    head = list(islice(filter(str.strip, lines_of(source)), _HEAD_LINES))

    def merit(separator: str) -> tuple[int, float]:
        try:
            rows = [_spaced_cells(line) if separator == SPACE else _cells(line, separator) for line in head]
        except csv.Error:
            return 0, 0
        named = sum(any(has_picture_suffix(cell.strip()) for cell in row) for row in rows)
        if separator == SPACE:
            return named, 0.5  # Any text has spaces: a real separator goes first.
        widths = Counter(len(row) for row in rows if len(row) > 1)
        regular = max(widths.values(), default=0)
        return named, regular if regular * 2 >= len(rows) else 0

    return max((*_SEPARATORS, SPACE), key=merit)


def _text_rows(source: LabelSource, separator: str | None) -> Iterator[Row]:
    separator = separator or separator_of(source)
    if separator == SPACE:
        yield from enumerate(map(_spaced_cells, lines_of(source)), 1)
        return
    reader = csv.reader(chain(lines_of(source), [_END]), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise csv.Error("a quotation mark is never closed")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{source.path}, row {number}: {error}. Check its quotation marks.") from error


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _spaced_cells(line: str) -> list[str]:
    """`name label`. Both may hold spaces when the name has its suffix."""
    line = line.strip()
    if has_picture_suffix(line.rstrip("\"'")):
        cells = [line]
    elif found := _NAME_THEN_LABEL.fullmatch(line):
        name, label = found.groups()
        cells = [name, *label.split()] if _NUMBERS.fullmatch(label) else [name, label]
    else:
        cells = line.rsplit(maxsplit=1)
    return [cell[1:-1] if cell[0] == cell[-1] and cell[0] in "\"'" and len(cell) > 1 else cell for cell in cells]


def _too_long(source: LabelSource) -> DataError:
    return DataError(f"{source.path} has more than the limit of {MAX_ROWS:,} rows. Use a part of it.")
