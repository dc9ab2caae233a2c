"""Tell tags from class names: several in one cell, or one row for each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from visionkit.base.progress import say
from visionkit.base.text import counted
from visionkit.core.samples import Sample
from visionkit.errors import DataError

NO_TAGS = ""
"""As a separator, it says that each label is one class."""

_LIST_MARKS, _COMMAS, _WORD_JOINS = ";|；", ",，、", " +/&"
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(\d++)""")
_BRACKETS = re.compile(rf"\[((?:{_ITEM.pattern}|[\s,])*+)\]")
_NUMBER = re.compile(r"-?\d+(,\d+)?")
# The share of pictures with rows that differ: up to the first they are slips, and from the second they are tags.
_SLIPS, _TAGS = 0.1, 0.2


def with_tags(samples: list[Sample], separator: str | None, origin: str, *, detect: bool) -> list[Sample]:
    """The samples with tags, if the labels are tags. An empty cell comes in as the label `""`."""
    several = next((sample for sample in samples if sample.tags is not None), None)
    if separator == NO_TAGS and several:
        raise DataError(
            f"{origin}: {several.name} has tags ({several.caption}), and tag_separator= (--tag-separator) says "
            "that there are none. Leave it out, or give each picture one class."
        )
    cells = {sample.label for sample in samples if sample.label}
    if separator is None and detect:
        separator = separator_in(cells, origin, surely_tags=bool(several))
    one_each = not several and not (separator and any(len(tags_in(cell, separator)) > 1 for cell in cells))
    if not (several or separator or (separator is None and detect and _has_a_row_per_tag(samples, origin))):
        return [replace(sample, label=None) if sample.label == "" else sample for sample in samples]
    # A split whose cells are all empty has not been labelled.
    labelled = {sample.split for sample in samples if sample.label or sample.tags is not None}
    tagged = [
        sample
        if sample.label is None
        else replace(sample, label=None, tags=tags_in(sample.label, separator) if sample.split in labelled else None)
        for sample in samples
    ]
    return [_merged(rows) for rows in _by_picture(tagged)] if one_each else tagged


def tags_in(cell: str, separator: str | None) -> tuple[str, ...]:
    """A list as Python or JSON writes it needs no separator."""
    if found := _BRACKETS.fullmatch(cell):
        parts = ["".join(item) for item in _ITEM.findall(found[1])]
    else:
        parts = cell.split(separator) if separator else [cell]
    return tuple(filter(None, map(str.strip, parts)))


def separator_in(cells: Collection[str], origin: str, *, surely_tags: bool) -> str | None:
    """What stands between the tags in these distinct cells; None if each is one name.

    Tags come again, alone or in other company. The parts of a class's name seldom do.
    """
    if cells and all(map(_BRACKETS.fullmatch, cells)):
        return ","
    for separator in _LIST_MARKS + _COMMAS + _WORD_JOINS:
        parts = {cell: tags_in(cell, separator) for cell in sorted(cells)}
        if not (joined := [cell for cell in parts if len(parts[cell]) > 1]):
            continue
        uses = Counter(part for each in parts.values() for part in set(each))
        recurring = [cell for cell in joined if any(uses[part] > 1 for part in parts[cell])]
        made_of_others = [cell for cell in joined if all(part in parts for part in parts[cell])]
        lengths_differ = len({len(parts[cell]) for cell in joined}) > 1
        free_order = len({place for each in parts.values() for place in enumerate(each)}) > len(uses)
        if separator in _WORD_JOINS:
            combined = len(parts) > len(uses) and lengths_differ
            sure = False
            doubtful = made_of_others if len(made_of_others) * 4 > len(joined) else recurring if combined else []
        elif separator in _LIST_MARKS:
            alone = any(part in parts for cell in joined for part in parts[cell])
            sure, doubtful = surely_tags or alone or free_order or bool(recurring and lengths_differ), recurring
        elif all(map(_NUMBER.fullmatch, cells)) and not surely_tags:  # They may have decimal commas.
            sure, doubtful = False, made_of_others
        else:
            sure, doubtful = surely_tags or bool(made_of_others), recurring
        if sure:
            return separator
        option = f'tag_separator={separator!r} (--tag-separator "{separator}")'
        if doubtful:
            raise DataError(
                f"{origin}: {doubtful[0]!r} could be one class or several tags. For tags, give {option}. "
                "For one class, give tag_separator='none' (--tag-separator none)."
            )
        if separator not in _WORD_JOINS:
            say(f"{joined[0]!r} is read as one class. If it is several tags, give {option}.")
    return None


def _by_picture(samples: list[Sample]) -> list[list[Sample]]:
    rows = defaultdict(list)
    for sample in samples:
        rows[sample.key].append(sample)
    return list(rows.values())


def _merged(rows: list[Sample]) -> Sample:
    if len(rows) == 1 or not any(row.labelled for row in rows):
        return rows[0]
    return replace(rows[0], tags=tuple(tag for row in rows for tag in row.labels))


def _has_a_row_per_tag(samples: list[Sample], origin: str) -> bool:
    """Contradictions are few. Votes of several people are many, but mostly repeat the label."""
    pictures = _by_picture([sample for sample in samples if sample.label and sample.row])
    differing = [rows for rows in pictures if len({row.label for row in rows}) > 1]
    if len(differing) < 2:
        return False
    share = len(differing) / len(pictures)
    repeating = sum(len({row.label for row in rows}) < len(rows) for rows in pictures)
    found = (
        f"{origin} lists {len(differing):,} of its {counted(len(pictures), 'picture')} under several labels, "
        f"such as {differing[0][0].name}. If each row gives one tag, say so with tag_separator=';' "
        '(--tag-separator ";").'
    )
    if share <= _SLIPS or (len(differing) <= 3 and share < 1 / 3):
        say(f"{found} Otherwise they are left out.")
        return False
    if share < _TAGS or repeating * 2 > len(differing):
        raise DataError(f"{found} To leave them out as mistakes, give tag_separator='none' (--tag-separator none).")
    return True
