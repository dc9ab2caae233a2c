"""Tables and `name label` lists."""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace

from visionkit.base.text import some_of
from visionkit.core.label_format import Entry, LabelSource
from visionkit.data.formats.cells import SPACE, Row, plain_text, read_rows, separator_of
from visionkit.data.formats.columns import Columns, find_columns, is_on
from visionkit.data.formats.split_columns import split_of
from visionkit.data.names import has_picture_suffix
from visionkit.data.tags import separator_in, tags_in
from visionkit.errors import DataError

_REMARK = re.compile(r"(?i)#(\s|$)|```|(total|sum|合计|总计):?$")
_OTHER_FILES = re.compile(
    r".*\.(jsonl?|ndjson|xml|ya?ml|xlsb?|ods|numbers|tar|t?gz|bz2|xz|7z|rar|parquet|feather|arrow|h5|hdf5|np[yz]|mat"
    r"|pkl|pickle|pth?|onnx|safetensors|tfrecords?|db|sqlite3?|pdf|docx?|pptx?|mkv)"
)


def is_table(source: LabelSource) -> bool:
    name = source.path.name.lower()
    is_media = (mimetypes.guess_type(name)[0] or "").startswith(("video/", "audio/"))
    return source.path.is_file() and not (has_picture_suffix(name) or is_media or _OTHER_FILES.fullmatch(name))


def is_list(source: LabelSource) -> bool:
    return is_table(source) and separator_of(source) == SPACE


def read_list(source: LabelSource) -> list[Entry]:
    return read_table(source, SPACE)


def read_table(source: LabelSource, separator: str | None = None) -> list[Entry]:
    rows = list(read_rows(source, separator))
    columns = find_columns(source, rows) if rows else None
    if columns is None:
        return []
    entries = list(_entries(source, rows, columns))
    between = None
    if columns.headed_tags and source.tag_separator is None:
        between = separator_in({entry.label for entry in entries if entry.label}, str(source.path), surely_tags=True)
    if not between and not any(entry.labels for entry in entries):
        return entries
    return [replace(each, label=None, labels=tags_in(each.label, between)) if each.label else each for each in entries]


def _entries(source: LabelSource, rows: list[Row], columns: Columns) -> Iterator[Entry]:
    header = rows[columns.start - 1][1] if columns.header else None
    last = _last_column(columns)
    run_on = _run_on_column(source, columns)
    for number, cells in rows[columns.start :]:
        if cells == header or (_REMARK.match(cells[0]) and not any(map(has_picture_suffix, cells))):
            continue  # The header comes again where two files were joined.
        if run_on and source.tag_separator:
            cells[run_on:] = [source.tag_separator.join(cells[run_on:])]
        if source.labels_needed and any(cells[last:]):
            raise DataError(
                f"{source.path}, row {number}: it has more cells than the header ({some_of(cells, 8)}). "
                "Put quotation marks round a cell that holds the separator. "
                "If they are tags, give tag_separator= (--tag-separator)."
            )
        cells += [""] * (columns.width - len(cells))
        name, labels = plain_text(cells[columns.picture]), _labels(source, number, cells, columns)
        if "\n" in "".join([name, *labels]):
            raise DataError(f"{source.path}, row {number}: a cell runs over several lines. Check its quotation marks.")
        yield Entry(
            name=name,
            label=labels[0] if len(labels) == 1 else None,
            labels=tuple(labels) if len(labels) > 1 else None,
            row=number,
            group=None if columns.group is None else cells[columns.group] or None,
            split=split_of(source, number, cells, columns.splits),
        )


def _run_on_column(source: LabelSource, columns: Columns) -> int | None:
    """The last column, if it holds tags that are parted by the table's own separator."""
    if not source.tag_separator or columns.label is None:
        return None
    is_last = columns.picture < columns.label and not any((columns.header or [])[columns.label + 1 :])
    return columns.label if is_last and source.tag_separator == separator_of(source) else None


def _last_column(columns: Columns) -> int:
    """Where a row must end. A cell beyond a label that comes last is most likely the rest of that label."""
    header = columns.header
    if header and columns.label is not None and header[columns.label] and not any(header[columns.label + 1 :]):
        return max(columns.label, columns.picture) + 1
    return columns.width


def _labels(source: LabelSource, number: int, cells: list[str], columns: Columns) -> list[str]:
    """An empty cell, or a row of zeros, is `""`: in a table of tags it means "no tag"."""
    if columns.label is not None:
        return [plain_text(cells[columns.label])]
    if not columns.one_hot or columns.header is None:
        return []
    marked = [at for at in columns.one_hot if is_on(cells[at]) is not False]
    if not all(is_on(cells[at]) for at in marked):
        values = some_of(f"{columns.header[at]}={cells[at]}" for at in marked)
        raise DataError(
            f"{source.path}, row {number}: one-hot columns hold 0 or 1, not {values}. "
            "If one column holds the labels, choose it with label_column= (--label-column)."
        )
    return [columns.header[at] for at in marked] or [""]
