"""The cells of an Excel workbook, as the text that Excel shows."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import Any

import openpyxl

from visionkit.base.text import some_of
from visionkit.core.label_format import MAX_LABEL_FILE_BYTES, LabelSource
from visionkit.data.archives import LimitedArchive
from visionkit.data.names import has_picture_suffix
from visionkit.errors import DataError

MAX_WORKBOOK_BYTES = 2 * MAX_LABEL_FILE_BYTES
_HEAD_ROWS = 60
_FIXED_DIGITS = re.compile(r"0+(?:\.(0+))?")


def workbook_rows(source: LabelSource) -> Iterator[tuple[int, list[str]]]:
    try:
        with LimitedArchive(source.path) as file:
            with zipfile.ZipFile(file) as archive:
                size = sum(part.file_size for part in archive.infolist() if "/media/" not in part.filename)
            if size > MAX_WORKBOOK_BYTES:
                raise DataError(
                    f"{source.path} unpacks to {size:,} bytes, and the limit for a workbook is "
                    f"{MAX_WORKBOOK_BYTES:,}. Save it as CSV."
                )
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not used.
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield from enumerate(_texts(_sheet(source, workbook)), 1)
    except DataError:
        raise
    except Exception as error:  # A damaged workbook raises nearly any kind.
        raise DataError(f"Can't read {source.path} as a workbook ({error}). Save it again, or as CSV.") from error


def _sheet(source: LabelSource, workbook: openpyxl.Workbook) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if source.sheet is not None:
        if source.sheet not in sheets:
            raise DataError(f"{source.path} has no sheet {source.sheet!r}. It has {some_of(sheets, 12)}.")
        return sheets[source.sheet]
    heads = {
        title: [cell for row in islice(_texts(sheet), _HEAD_ROWS) for cell in row if cell]
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    fitting = [title for title, cells in heads.items() if any(map(has_picture_suffix, cells))]
    fitting = fitting or [title for title, cells in heads.items() if cells] or list(sheets)[:1]
    if len(fitting) > 1:
        raise DataError(f"{source.path}: the labels could be on {some_of(fitting)}. Choose with sheet= (--sheet).")
    return sheets[fitting[0]]


def _texts(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float):
        if digits := _FIXED_DIGITS.fullmatch(cell.number_format or ""):  # 7 shown as 007, or as 7.0
            return f"{value:0{len(digits[0])}.{len(digits[1] or '')}f}"
        return str(int(value) if value == int(value) else value)
    return str(value)
