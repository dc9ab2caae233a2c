"""From listed rows to usable samples: names for labels, groups, and rows that contradict each other."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from visionkit.base.progress import say
from visionkit.base.text import counted, some_of
from visionkit.core.samples import Problem, Sample
from visionkit.data.formats.folders import matches
from visionkit.data.names import composed, folded, natural_order
from visionkit.errors import DataError, SettingsError

Names = Mapping[Any, str] | Sequence[str]
Groups = str | Callable[[str], object] | Sequence[object]


def labels_in(samples: Iterable[Sample]) -> set[str]:
    return {label for sample in samples for label in sample.labels}


def label_text(label: Any) -> str | None:
    """A label that was given as a Python, NumPy or torch value. None and NaN are no label."""
    value = label.item() if hasattr(label, "item") and getattr(label, "ndim", 0) == 0 else label
    if not isinstance(value, str) and isinstance(value, Iterable):
        raise DataError(f"A label, tag or group is one name or number, not {value!r}.")
    return None if value is None or value != value else composed(str(value)) or None


def one_each(option: str, values: Iterable[Any], count: int) -> list[Any]:
    if isinstance(values, Mapping | set) or hasattr(values, "columns") or not isinstance(values, Iterable):
        raise SettingsError(f"{option}= is a list with one value for each picture, not a {type(values).__name__}.")
    listed = list(values)
    if len(listed) != count:
        raise DataError(f"{option}= has {counted(len(listed), 'value')} for {counted(count, 'picture')}.")
    return listed


def name_table(names: Names) -> dict[str, str]:
    """Each label's name, in the natural order of the labels."""
    if isinstance(names, str):
        raise SettingsError(f"names= is a list or a dict, such as ['cat', 'dog'], not the text {names!r}.")
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    table = {composed(str(label)): composed(str(name)) for label, name in pairs}
    return {label: table[label] for label in natural_order(table)}


def respelled(samples: list[Sample]) -> list[Sample]:
    """One spelling of a class: `1` for `1` and `1.0`, and the training split's for `Oak` and `oak`."""
    labels = labels_in(samples)
    whole = {label: found[1] for label in labels if (found := re.fullmatch(r"(-?\d+)[.,]0{1,2}", label))}
    table = whole if labels & set(whole.values()) else {}
    trained = labels_in(sample for sample in samples if sample.split == "train")
    spellings = defaultdict(list)
    for label in trained:
        spellings[_loosely(label)].append(table.get(label, label))
    for label in labels - trained:
        if len(label) > 1 and len(alike := spellings[_loosely(label)]) == 1:  # `A` and `a` are two letters.
            table[label] = alike[0]
    return [sample.renamed(table) for sample in samples]


def _loosely(label: str) -> str:
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", " ", folded(label).strip())


def renamed(samples: list[Sample], table: dict[str, str]) -> list[Sample]:
    if nameless := labels_in(samples) - table.keys() - set(table.values()):
        raise DataError(
            f"names= (--names) has no name for the labels {some_of(natural_order(nameless))}. "
            f"It names {some_of(table, 20)}."
        )
    return [sample.renamed(table) for sample in samples]


def grouped(samples: list[Sample], group: Groups) -> list[Sample]:
    names = [sample.name for sample in samples]
    if isinstance(group, str):
        if any(sample.group is not None for sample in samples):
            return samples  # It named a column.
        if "(" not in group:
            raise DataError(
                f"group={group!r} is not a column with values. Without a table, give a pattern with "
                "brackets round the part of each name that is its group, as in '^(.+)_\\d+'."
            )
        groups = matches("group", group, names)
    else:
        groups = one_each("group", map(group, names) if callable(group) else group, len(names))
    return [replace(sample, group=label_text(each)) for sample, each in zip(samples, groups, strict=True)]


def settled(samples: list[Sample]) -> tuple[list[Sample], list[Problem]]:
    """Leave out pictures without a label among labelled ones, repeated rows, and files with two labels."""
    labelled = {sample.split for sample in samples if sample.labelled}
    problems = []
    first: dict[tuple[object, str | None], Sample] = {}
    repeats = defaultdict(list)
    for sample in samples:
        if not sample.labelled and sample.split in labelled:
            problems.append(_problem(sample, "unlabelled", "it has no label"))
            continue
        if first.setdefault(sample.key, sample) is not sample:
            repeats[sample.key].append(sample)
    for key, later in repeats.items():
        rows = [first[key], *later]
        if len({sample.labels for sample in rows}) == 1:
            problems += (_problem(sample, "repeated", "it is listed already") for sample in later)
        else:
            labels = some_of(f"{each.caption!r}" + (f" in row {each.row}" if each.row else "") for each in rows)
            problems += (_problem(sample, "conflict", f"it is listed as {labels}") for sample in rows)
            del first[key]
    for file, split in list(first):
        held = next((each for each in ("val", "test") if (file, each) in first), None)
        if split == "train" and held and first[file, held].labelled:
            problems.append(_problem(first.pop((file, split)), "repeated", f"it is also listed in the {held} split"))
    return list(first.values()), problems


def mention_lookalikes(samples: list[Sample]) -> None:
    """`Cat` and `cat` stay two classes, as `A` and `a` must. More often it is a slip, so say so."""
    spellings = defaultdict(list)
    for label in natural_order(labels_in(samples)):
        spellings[folded(label).rstrip(".")].append(label)
    if alike := [" and ".join(map(repr, each)) for key, each in spellings.items() if len(each) > 1 and len(key) > 1]:
        say(f"These are spelled almost alike, and are separate classes: {some_of(alike)}.")


def _problem(sample: Sample, kind: str, reason: str) -> Problem:
    place = f"row {sample.row}: " if sample.row else ""
    return Problem(name=sample.name, kind=kind, reason=place + reason, path=sample.path, row=sample.row)
