"""The columns of a table that say which rows are held out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.core.label_format import LabelSource
from visionkit.data.names import split_mentioned, split_named
from visionkit.errors import DataError

# Headers are in lower case, without spaces or punctuation.
_SURELY = re.compile(r".*split.*|(data)?(subset|partition)(name|type|id)?|train(or)?(val|test).*|(数据集?)?划分")
_PERHAPS = re.compile(r"(data)?set(name|type)?|k?fold|usage|use|stage|phase|mode|purpose|数据集")
_QUESTION = re.compile(r"is|in|(used?)?(for|in|as)")
_ANSWERS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x", "是"], True) | dict.fromkeys(
    ["", "0", "0.0", "false", "f", "no", "n", "否"], False
)


@dataclass(frozen=True)
class SplitColumn:
    """A column of split names; or, with `flag`, of yes and no answers to whether a row is in that split."""

    at: int
    name: str
    flag: str | None = None
    empty_trains: bool = False


def split_columns(
    source: LabelSource, headers: dict[int, tuple[str, str]], rows: list[list[str]], *, has_label: bool
) -> list[SplitColumn]:
    """`headers` has the name and the plain word of each column that is free. `rows` is the whole table."""
    values = {at: {row[at] if at < len(row) else "" for row in rows} for at in headers}
    sure, likely, flags = [], [], []
    binary = [at for at in headers if all(value.lower() in _ANSWERS for value in values[at])]
    for at, (name, word) in headers.items():
        if not (filled := values[at] - {""}):
            continue
        asked = _QUESTION.match(word)
        flag = split_named(word[asked.end() :] if asked else word)
        # Among one-hot columns, `train` is a class.
        one_hot = not has_label and any(not split_named(headers[other][1]) and any(values[other]) for other in binary)
        if flag and (asked or (at in binary and not one_hot)):
            flags.append(SplitColumn(at, name, flag))
            continue
        column = SplitColumn(at, name, empty_trains="train" not in map(split_mentioned, filled))
        named = set(map(split_named, filled))
        if _SURELY.fullmatch(word):
            sure.append(column)
        elif _PERHAPS.fullmatch(word) and any(map(split_mentioned, filled)):
            likely.append(column)
        elif _PERHAPS.fullmatch(word):
            say(f"{source.path}: column {name!r} does not say train, val or test, so it holds nothing out.")
        elif ("train" in named and named & {"val", "test"}) or (named == {"test"} and "" in values[at]):
            likely.append(column)
    if source.labels_needed and not has_label and len(sure) + len(likely) + len(flags) == len(headers) == 1:
        return sure  # A table's only other column is its label, as in `image,is_valid`.
    if len(columns := sure or likely) > 1 and len({tuple(_column(rows, each.at)) for each in columns}) > 1:
        raise DataError(
            f"{source.path}: the splits could be in the columns {some_of(repr(each.name) for each in columns)}. "
            "Leave one of them in the table, or head only that one 'split'."
        )
    return columns + flags


def split_of(source: LabelSource, number: int, cells: list[str], columns: list[SplitColumn]) -> str | None:
    """A row's split. It trains only if no column holds it out."""
    said = set()
    for column in columns:
        cell = cells[column.at]
        if column.flag is None:
            split = split_mentioned(cell) or ("train" if column.empty_trains and not cell else None)
        elif (answer := _ANSWERS.get(cell.lower())) is None:
            split = None
        else:
            split = column.flag if answer else "not train" if column.flag == "train" else "train"
        if split is None:
            found = repr(cell) if cell else "empty"
            raise DataError(
                f"{source.path}, row {number}: the split in column {column.name!r} is {found}. "
                f"Write {'true or false' if column.flag else 'train, val or test'}, or take the column out."
            )
        said.add(split)
    first = next((split for split in ("test", "val", "not train", "train") if split in said), None)
    return "test" if first == "not train" else first


def _column(rows: list[list[str]], at: int) -> Iterable[str]:
    return (row[at] if at < len(row) else "" for row in rows)
