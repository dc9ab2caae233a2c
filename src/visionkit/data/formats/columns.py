"""Tell from a table's first rows where its data starts, and what each column is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from visionkit.base.text import did_you_mean, some_of
from visionkit.core.label_format import LabelSource
from visionkit.data.formats.cells import Row, plain_text, separator_of
from visionkit.data.formats.split_columns import SplitColumn, split_columns
from visionkit.data.names import folded, has_picture_suffix
from visionkit.data.resolve import Resolver
from visionkit.errors import DataError

# Headers are compared in lower case, without spaces or punctuation.
_PICTURE = re.compile(
    r"((image|img|picture|pic|photo|file)s?(file)?(name|path|id)?|f?name|path|id|图片|图像|照片|文件|路径|画像|ファイル)"
    r"(名|名称|路径|编号)?"
)
_LABEL = re.compile(
    r"(true|image)?(label|class|category|target|breed|species|diagnosis|dx|choice)(s|es)?(name|id|index|idx)?"
    r"|(类别|标签|分类|种类|品种|類別|標籤|ラベル|クラス|分類)(名|名称|编号)?"
)
_TAGS = re.compile(r"(image)?(tags|keywords)")
_INDEX = re.compile(r"|unnamed\d+|index|idx|row|no|序号|编号")
_NEVER_LABEL = re.compile(r"id|width|height|url|date|time|notes?|comments?|remarks?|备注")
_HEAD_ROWS = 300
_TRUTHS = {"": "0", "false": "0", "true": "1"}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """`start` counts the rows above the data; the rest are positions in a row."""

    start: int
    header: list[str] | None
    width: int
    picture: int
    label: int | None
    one_hot: list[int]
    group: int | None
    splits: list[SplitColumn]

    @property
    def headed_tags(self) -> bool:
        return bool(self.header and self.label is not None and _TAGS.fullmatch(_word(self.header[self.label])))


def find_columns(source: LabelSource, table_rows: list[Row], *, with_splits: bool = False) -> Columns | None:
    """None if the table holds no data. Its first rows decide, except for the splits, which may come late."""
    head = table_rows[:_HEAD_ROWS]
    width = max(len(cells) for _, cells in head)
    rows = [cells + [""] * (width - len(cells)) for _, cells in head]
    is_picture = _picture_test(source, rows)
    start = _data_start(source, rows, is_picture)
    if start == len(rows):
        return None
    header = _header(head[start - 1][1], head[start][1], width) if start else None
    table = _Table(source, header, rows[start:])
    picture = table.picture(is_picture)
    group = table.group()
    splits, label = [], None
    one_hot: list[int] = []
    if source.labels_needed or with_splits:
        above = head[start - 1][1] if header else None
        splits = table.splits(picture, [cells for _, cells in table_rows[start:] if cells != above])
    if source.labels_needed:
        label, one_hot = table.labels({picture, group, *(column.at for column in splits)})
    return Columns(
        start=start,
        header=header,
        width=width,
        picture=picture,
        label=label,
        one_hot=one_hot,
        group=group,
        splits=splits,
    )


def is_on(cell: str) -> bool | None:
    """What a cell of a one-hot column says; None if it is neither 0 nor 1."""
    try:
        number = float(_TRUTHS.get(cell.lower(), cell).replace(",", "."))
    except ValueError:
        return None
    return bool(number) if number in (0, 1) else None


def _word(cell: str) -> str:
    return re.sub(r"[\W_]+", "", folded(cell))


def _picture_test(source: LabelSource, rows: list[list[str]]) -> Callable[[str], bool]:
    """Names with a suffix speak for themselves. Bare ids have to be found on the disk."""
    resolver = Resolver(source)

    def has_suffix(cell: str) -> bool:
        return has_picture_suffix(plain_text(cell)) and "://" not in cell

    @cache
    def is_picture(cell: str) -> bool:
        return has_suffix(cell) or (bool(cell) and resolver.exists(plain_text(cell)))

    return has_suffix if sum(any(map(has_suffix, row)) for row in rows) * 2 > len(rows) else is_picture


def _data_start(source: LabelSource, rows: list[list[str]], is_picture: Callable[[str], bool]) -> int:
    chosen = {_word(name) for name in (source.picture_column, source.label_column) if name and not name.isdigit()}

    def is_header(row: list[str]) -> bool:
        """It has a known word that is not just one of its column's values, such as a class named photo."""
        return not any(map(has_picture_suffix, row)) and any(
            (_PICTURE.fullmatch(_word(cell)) or _word(cell) in chosen)
            and not any(other[at] == cell and other != row for other in rows)
            for at, cell in enumerate(row)
        )

    first = next((at for at, row in enumerate(rows) if any(map(is_picture, row)) and not is_header(row)), None)
    if first is None:  # Nothing is on the disk. Go on, so that the error can show the paths tried.
        return next((at + 1 for at, row in enumerate(rows) if is_header(row)), 0)
    below = rows[first:]
    for at in reversed(range(first)):
        if is_header(rows[at]) and sum(map(bool, rows[at])) >= min(2, sum(map(bool, rows[first]))):
            return at + 1
    while first and not is_header(rows[first - 1]) and _resembles(rows[first - 1], below, is_picture):
        first -= 1  # A row whose file is missing is still a row.
    return first


def _resembles(row: list[str], below: list[list[str]], is_picture: Callable[[str], bool]) -> bool:
    """Whether a row looks like the data below it, rather than like a header or a title."""

    def shape(cell: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell))

    if any(_LABEL.fullmatch(_word(cell)) for cell in row):
        return False
    for cell, column in zip(row, zip(*below, strict=True), strict=True):
        if not any(map(is_picture, column)):
            if cell and cell in column and is_on(cell) is None:
                return True
        elif any(shape(cell) == shape(each) or len(cell) == len(each) > 12 for each in column if each):
            return True
    return False


def _header(above: list[str], first: list[str], width: int) -> list[str] | None:
    """The row above the data, unless it is a title."""
    known = [cell for cell in above if _PICTURE.fullmatch(_word(cell)) or _LABEL.fullmatch(_word(cell))]
    if not known and sum(map(bool, above)) < min(2, sum(map(bool, first))):
        return None
    if len(above) == len(first) - 1 and len(above) > 1 and first[0].isdigit() and first[-1]:
        above = ["", *above]  # R gives its row numbers no header cell.
    return [plain_text(cell) for cell in above] + [""] * (width - len(above))


class _Table:
    def __init__(self, source: LabelSource, header: list[str] | None, rows: list[list[str]]) -> None:
        self.source, self.header = source, header
        self.columns = list(zip(*rows, strict=True))
        self.words = [_word(cell) for cell in header] if header else ["?"] * len(self.columns)
        self.names = [header[at] if header and header[at] else str(at + 1) for at in range(len(self.columns))]

    def picture(self, is_picture: Callable[[str], bool]) -> int:
        if self.source.picture_column is not None:
            return self._named(self.source.picture_column)
        hits = [len(set(filter(is_picture, column))) for column in self.columns]
        fitting = [at for at, count in enumerate(hits) if count * 2 > max(hits)]
        headed = self._headed(_PICTURE, range(len(hits)))
        if not fitting:
            return (headed or [0])[0]
        if not any(map(has_picture_suffix, (cell for at in fitting for cell in self.columns[at]))):
            # Numbers in any column may happen to be the names of files.
            fitting = [at for at in fitting if hits[at] == max(hits) or self._is_index(hits.index(max(hits)))]
            fitting = [at for at in headed if hits[at]] or [at for at in fitting if not self._is_index(at)] or fitting
        return self._only(fitting, "pictures", "picture_column")

    def group(self) -> int | None:
        group = self.source.group
        if group is None or ("(" in group and _word(group) not in self.words):
            return None  # A pattern for the names, applied later.
        return self._named(group)

    def splits(self, picture: int, rows: list[list[str]]) -> list[SplitColumn]:
        chosen, columns = self.source.label_column, range(len(self.columns))
        labels = self._headed(_LABEL, columns) if chosen is None else [self._named(chosen)]
        free = [at for at in columns if at not in {picture, *labels} and not self._is_index(at)]
        headers = {at: (self.names[at], self.words[at]) for at in free}
        return split_columns(self.source, headers, rows, has_label=bool(labels))

    def labels(self, taken: set[int | None]) -> tuple[int | None, list[int]]:
        """The label column, or else the one-hot columns."""
        if self.source.label_column is not None:
            return self._named(self.source.label_column), []
        free = [at for at in range(len(self.columns)) if at not in taken]
        tags = self._headed(_TAGS, free) if self.source.tag_separator else []
        if headed := tags or self._headed(_LABEL, free):
            return self._only(headed, "labels", "label_column"), []
        filled = [at for at in free if any(self.columns[at])]
        if self.header and any(self.header[at] for at in filled):
            free = [at for at in free if self.header[at]]
        binary = [at for at in free if self._is_binary(at) and not self._is_index(at)]
        if self.header and len(binary) > 1 and set(binary) & set(filled):
            return None, binary
        rest = [at for at in filled if at in free and not _NEVER_LABEL.fullmatch(self.words[at])]
        rest = [at for at in rest if not self._is_index(at)]
        if self.source.tag_separator and not self.header and self.source.tag_separator == separator_of(self.source):
            rest = rest[:1]  # The tags run on from the first.
        return (self._only(rest, "labels", "label_column") if rest else None), []

    def _is_binary(self, at: int) -> bool:
        """Mostly 0 and 1. Any other value is then reported with its row."""
        column = self.columns[at]
        return sum(is_on(cell) is None for cell in column) * 4 < len(column)

    def _is_index(self, at: int) -> bool:
        """Whether a column only numbers the rows."""
        column = self.columns[at]
        if self.header:
            return at == 0 and bool(_INDEX.fullmatch(self.words[at])) and all(map(str.isdigit, column))
        counts_up = any(column == tuple(map(str, range(first, first + len(column)))) for first in (0, 1))
        return at == 0 and len(self.columns) > 2 and counts_up

    def _headed(self, pattern: re.Pattern[str], among: range | list[int]) -> list[int]:
        return [at for at in among if pattern.fullmatch(self.words[at])]

    def _named(self, name: str) -> int:
        """A column by its header, or by its number from 1."""
        loose = [at for at, each in enumerate(self.names) if _word(each) == _word(name)]
        if found := [at for at in loose if self.names[at] == name] or loose:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        raise DataError(
            f"{self.source.path} has no column {name!r}. Its columns are {some_of(self.names, 20)}."
            + did_you_mean(name, self.names)
        )

    def _only(self, fitting: list[int], content: str, option: str) -> int:
        if len({self.columns[at] for at in fitting}) > 1:
            raise DataError(
                f"{self.source.path}: the {content} could be in the columns "
                f"{some_of((repr(self.names[at]) for at in fitting), 12)}. "
                f"Choose one with {option}= (--{option.replace('_', '-')})."
            )
        return fitting[0]
