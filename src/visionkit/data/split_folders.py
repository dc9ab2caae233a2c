"""Which folders are splits. `train/` beside `bus/` is a class, but `train/` beside `val/` is not."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.core.samples import Sample
from visionkit.data.names import folded, holds_pictures, split_mentioned, split_named, without_split
from visionkit.errors import DataError

HERE = ""
"""Stands for the dataset's own folder, where its class folders lie beside held-out ones."""

# Without another split beside them, these are as likely to name a class.
_ORDINARY = re.compile(r"valid|dev|development|evaluation")
_SHORT = {"tr": "train", "va": "val", "te": "test", "ts": "test"}

Tree = dict[tuple[str, ...], set[str]]


def folder_tree(ways: Iterable[tuple[str, ...]]) -> Tree:
    """The folders inside each folder."""
    tree: Tree = defaultdict(set)
    for way in ways:
        for depth, folder in enumerate(way):
            tree[way[:depth]].add(folder)
    return tree


def top_splits(root: Path, tree: Tree, *, classes_first: bool) -> dict[str, str]:
    """The split of each top folder that is one. With `classes_first`, a folder that may be a class is one."""
    inside = {folder: set(map(folded, tree[folder,])) for folder in tree[()]}
    named = {folder: split for folder in sorted(inside) if (split := split_mentioned(folder))}
    short = {folder: _SHORT[folded(folder)] for folder in sorted(inside) if folded(folder) in _SHORT}
    # Without class folders in them, they may be Turkish and Telugu.
    if {"train", "test"} <= set(short.values()) and len(short | named) == len(inside) and any(map(inside.get, short)):
        return short | named
    for folder in [each for each in named if named[each] == "train" and not inside[each]]:
        if any(folded(folder) in inside[each] for each in named):
            del named[folder]  # With `test/train/`, `train/` is a class.
    others = sorted(inside.keys() - named.keys())
    if not named or (not any(inside.values()) and classes_with_splits(inside)):
        return {}
    plain = [folder for folder in named if split_named(folder)]
    nested = [folder for folder in named if inside[folder]]
    if classes_first and others and not nested:
        return {}
    if "train" in named.values() and len(set(named.values())) > 1:
        alike = any(inside[one] & inside[other] for one in nested for other in nested if one != other)
        return named if _are_splits(named) or alike or (plain and (not others or set(plain) & set(nested))) else {}
    if not others:
        return named if len(plain) == len(named) or _are_splits(named) or (plain and nested) else {}
    shared = set().union(*(inside[folder] for folder in named))
    twins = [folder for folder in others if len(inside[folder] & shared) > 1]
    if "train" in named.values():
        if len(others) == 1 and twins and plain and not classes_first and not all(map(str.isdigit, shared)):
            raise _either(root, plain[0], twins[0])
        return named if plain and not any(inside[each] for each in others) and set(plain) <= set(nested) else {}
    if all(map(holds_pictures, others)) and (plain or twins):
        return dict.fromkeys(others, "train") | named
    classes = set(map(folded, others))
    held = {folder: split for folder, split in named.items() if inside[folder] & classes}
    if not classes_first:
        clear = [folder for folder in plain if _is_held_out(folder) or _are_splits(named)]
        if twins and (clear or len(others) == 1) and not held and "invalid" not in classes:
            raise _either(root, next(iter(named)), twins[0])
        held |= {folder: named[folder] for folder in clear if len(others) > 1 or _are_splits(named)}
    if held:
        say(f"{some_of(held)} in {root} is held out. If it is a class, give format='class-folders' (--format).")
    return held and {HERE: "train"} | held


def split_holders(tree: Tree) -> dict[str, set[str]]:
    """The top folders that hold splits with class folders in them, each with those classes."""
    holders = {}
    for top in sorted(tree[()]):
        splits = [folder for folder in tree[top,] if split_named(folder)]
        if _are_splits(splits) and len(classes := set().union(*(tree[top, each] for each in splits))) > 1:
            holders[top] = classes
    return holders


def classes_with_splits(labels: Collection[str]) -> dict[str, tuple[str, str]]:
    """The class and split in each of `cat_train`, `cat_test`, `dog_train`; empty for other labels."""
    splits = {label: split_mentioned(label) for label in labels}
    held = {label: (without_split(label), split) for label, split in splits.items() if split and split != "train"}
    rest = splits.keys() - held.keys()
    marked = all(splits[label] for label in rest)
    train = {label: (without_split(label) if marked else label, "train") for label in rest}
    classes = {name for name, _ in train.values()}
    fits = held and len(classes) > 1 and "" not in classes and all(name in classes for name, _ in held.values())
    return train | held if fits else {}


def with_inner_splits(samples: list[Sample]) -> list[Sample]:
    """Hold out what lies in a folder such as `cat/test/`, at any depth. The other pictures train."""
    places = [(os.path.dirname(sample.path or ""), sample.label) for sample in samples]  # noqa: PTH120 (faster)
    ways = {folder: Path(folder).parts for folder, _ in set(places)}
    shared = len(os.path.commonprefix(list(ways.values())))  # noqa: RUF071
    tree = folder_tree(way[shared:] for way in ways.values())
    paired = {way for way, folders in tree.items() if _are_splits(folders)}

    def split_of(way: tuple[str, ...], label: str | None) -> str:
        for depth, folder in enumerate(way):
            split = split_mentioned(folder) if folded(folder) != folded(label or "") else None
            if split and split != "train" and (way[:depth] in paired or _is_held_out(folder)):
                return split
        return "train"

    splits = {place: split_of(ways[place[0]][shared:], place[1]) for place in set(places)}
    trained = {label for (_, label), split in splits.items() if split == "train"}
    if not any(label in trained for (_, label), split in splits.items() if split != "train"):
        return samples  # Nothing is held out, or such a folder has a label to itself and is a class.
    return [replace(sample, split=splits[place]) for sample, place in zip(samples, places, strict=True)]


def _are_splits(folders: Iterable[str]) -> bool:
    """Whether two are named alike but for the split, as `train` and `test_set`, or `train_v2` and `val_v2`."""
    splits = defaultdict(set)
    for folder in folders:
        if split := split_mentioned(folder):
            splits["" if split_named(folder) else folded(without_split(folder))].add(split)
    return any(len(each) > 1 for each in splits.values())


def _is_held_out(folder: str) -> bool:
    return split_named(folder) in ("val", "test") and not _ORDINARY.fullmatch(folder.lower())


def _either(root: Path, named: str, other: str) -> DataError:
    return DataError(
        f"{root}: {named}/ and {other}/ hold the same folders, so they could be two splits or two classes. "
        "For splits, name them train, val or test, or open one by itself. For classes, give "
        "format='class-folders' (--format)."
    )
