"""Open a dataset. Opening only lists the pictures; they are read when first needed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, cast

from PIL import Image, ImageColor

from visionkit.base.files import StrPath
from visionkit.base.text import counted, some_of
from visionkit.core.label_format import LabelSource
from visionkit.core.samples import ImageSource, Problem, Sample
from visionkit.data.dataset import ImageDataset, Item
from visionkit.data.decisions import decided
from visionkit.data.labelling import (
    Groups,
    Names,
    grouped,
    labels_in,
    mention_lookalikes,
    name_table,
    renamed,
    respelled,
    settled,
)
from visionkit.data.listing import LAYOUTS, READING_OPTIONS, Listing, list_source, located
from visionkit.data.lists import list_given
from visionkit.data.names import composed, natural_order
from visionkit.data.pixels import Colour
from visionkit.data.reader import Loader
from visionkit.data.tags import NO_TAGS, with_tags
from visionkit.errors import DataError, ImageError, SettingsError


class UnusedOptionError(SettingsError):
    """Options were given that the data's layout has no use for."""

    options: Sequence[str] = ()


def open_dataset(
    source: StrPath | Iterable[ImageSource],
    *,
    format: str | None = None,
    images: StrPath | None = None,
    encoding: str | None = None,
    picture_column: str | int | None = None,
    label_column: str | int | None = None,
    tag_separator: str | None = None,
    sheet: str | None = None,
    pattern: str | None = None,
    characters: int | None = None,
    labels: Iterable[Any] | None = None,
    classes: Sequence[str] | None = None,
    names: Names | None = None,
    group: Groups | None = None,
    decisions: StrPath | Literal[False] | None = None,
    background: Colour | str | None = None,
    white_level: int | None = None,
    loader: Loader | None = None,
    transform: Callable[[Image.Image], Item] | None = None,
    target_transform: Callable[[int], Any] | None = None,
) -> ImageDataset[Item]:
    """List a set of pictures and their labels. The layout is detected.

    Args:
        source: A folder, a label file, a zip of either, or a list of paths or of pictures in memory.
        format: The label format's name, where it is not detected.
        images: The folder of the pictures that a label file lists, where it is not found.
        encoding: Of a label file or of a zip's names, such as `"gbk"`. UTF-8 and UTF-16 need none.
        picture_column: The header, or the number from 1, of the column that names the pictures.
        label_column: The same for the labels.
        tag_separator: What stands between the tags in a label, such as `";"`, where it is not detected. It makes
            the data multi-label, even if no picture has two tags. `"none"` says that each label is one class.
        sheet: The sheet of a workbook.
        pattern: A regular expression whose first group takes the label from each file's name.
        characters: How many characters each line gives in the `display-digits` format; five unless given.
        labels: One label, or one list of tags, for each picture, when `source` is a list.
        classes: The class names in output order. Natural order unless given.
        names: Names for the labels: `{0: "other", 1: "balcony"}`, or a list for labels counted from 0.
        group: What stays in one split: a column, a regular expression whose first group is taken
            from each name, a function of the name, or one value for each picture.
        decisions: A file saved from the page of `check`. Unless given, a `visionkit-decisions.json` in or near
            the folder, or beside the label file or zip, is applied. False applies none.
        background: The colour behind transparent parts: `(red, green, blue)`, or a name. White unless given.
        white_level: The value that is white in 16-bit pictures. Measured over the set unless given.
        loader: Your own function from a path to a Pillow image or an array, in place of the decoder.
        transform: Applied to each Pillow image when the dataset is indexed.
        target_transform: Applied to each class index.

    Raises:
        DataError: The source is missing, empty or ambiguous. The message names the option that settles it.
        SettingsError: An option has no use with this source, such as `sheet` with a CSV file.
    """
    origin = Path(source) if isinstance(source, str | os.PathLike) else None
    options = LabelSource(
        path=origin or Path(),
        images=None if images is None else Path(images),
        encoding=encoding,
        picture_column=_column("picture_column", picture_column),
        label_column=_column("label_column", label_column),
        tag_separator=_separator(tag_separator),
        group=group if isinstance(group, str) else None,
        sheet=sheet,
        pattern=pattern,
        characters=characters,
    )
    found = None
    if origin is None:
        if format is not None:
            raise SettingsError("format= goes with a folder or file, not with a list of pictures.")
        listed = list_given(
            cast("Iterable[ImageSource]", source), labels, pattern, classes, any_kind=loader is not None
        )
        listing = Listing(listed, "a list of pictures", frozenset({"pattern"} if labels is None else ()))
    elif labels is not None:
        raise SettingsError("labels= goes with a list of pictures, in the same order, not with a folder or file.")
    else:
        found = located(options)
        listing = list_source(found, format)
    _require_used(options, listing)
    place = str(origin or "the dataset")
    in_cells = labels is not None or not {"table", "list"}.isdisjoint(listing.read_as.split(" and "))
    samples = [row for row in listing.rows if isinstance(row, Sample)]
    samples = respelled(with_tags(samples, options.tag_separator, place, detect=in_cells))
    table = {} if names is None else name_table(names)
    if table:
        samples = renamed(samples, table)
    if group is not None:
        samples = grouped(samples, group)
    samples, kept, decisions_file = decided(samples, decisions, origin and origin.expanduser(), found)
    samples, left_out = settled(samples)
    mention_lookalikes(samples)
    return ImageDataset(
        samples,
        _class_order(samples, classes, table),
        problems=[*(row for row in listing.rows if isinstance(row, Problem)), *left_out],
        kept=kept,
        decisions_file=decisions_file,
        background=_colour(background),
        white_level=white_level,
        loader=loader,
        transform=transform,
        target_transform=target_transform,
        origin=place,
    )


def listed_inputs(
    source: StrPath,
    *,
    format: str | None = None,
    images: StrPath | None = None,
    encoding: str | None = None,
    picture_column: str | int | None = None,
    sheet: str | None = None,
) -> list[tuple[str, Path | ImageError]]:
    """Each name to predict with its file, or with why it has none.

    A label file gives every row in order, repeated and missing ones too. A folder or zip gives every
    picture in it, whatever its layout.
    """
    options = LabelSource(
        path=Path(source),
        images=None if images is None else Path(images),
        encoding=encoding,
        picture_column=_column("picture_column", picture_column),
        sheet=sheet,
        labels_needed=False,
    )
    found = located(options)
    listing = list_source(found, format or ("unlabelled" if found.path.is_dir() else None))
    _require_used(options, listing)
    return [
        (row.name, row.path if isinstance(row, Sample) and row.path else ImageError(str(row))) for row in listing.rows
    ]


def require_trainable(dataset: ImageDataset[Any]) -> None:
    """Raise a DataError unless some pictures' labels differ, and a layout's training split has them all."""
    if {sample.split for sample in dataset.samples} == {"val", "test"}:
        raise DataError(f"{dataset.origin} has only the val and test splits. Add a train split, or open one of them.")
    present = [name for name, count in dataset.class_counts.items() if count]
    if len(dataset.classes) > len(present) > 1 and dataset.samples[0].split == "train":
        absent = some_of(repr(name) for name in dataset.classes if name not in present)
        raise DataError(
            f"The training split of {dataset.origin} has no pictures of {absent}. Its classes are "
            f"{some_of(map(repr, present), 12)}. Spell the classes alike in every split, or add training pictures."
        )
    if len({sample.labels for sample in dataset.samples if sample.labelled}) > 1:
        return
    if present and dataset.multi_label:
        raise DataError(f"Every picture of {dataset.origin} has the same tags, {some_of(present)}. Add others.")
    if present:
        found = f"only one class, {present[0]!r}, in {counted(len(dataset), 'picture')}"
    else:
        found = f"{counted(len(dataset), 'picture')} and no labels" if len(dataset) else "no usable pictures"
    if present and any(sample.name.count("/") > 1 for sample in dataset.samples):
        found += " (if the folders inside it are the classes, open that folder)"
    if dataset.problems:
        found += f"; {len(dataset.problems):,} left out, such as {str(dataset.problems[0]).rstrip('.')}"
    raise DataError(f"Training needs at least two classes, and {dataset.origin} has {found}. {LAYOUTS}")


def _require_used(options: LabelSource, listing: Listing) -> None:
    used = set(listing.options)
    if any(path.suffix.lower() == ".zip" for path in (options.path, *options.path.parents, options.images) if path):
        used.add("encoding")
    if unused := sorted(name for name in READING_OPTIONS - used if getattr(options, name) is not None):
        given = some_of(f"{name}={getattr(options, name)} (--{name.replace('_', '-')})" for name in unused)
        place = f"{options.path}, which is read as " if options.path != Path() else ""
        error = UnusedOptionError(f"{given} has no use with {place}{listing.read_as}. Leave it out.")
        error.options = unused
        raise error


def _column(option: str, column: str | int | None) -> str | None:
    if column is None or isinstance(column, str):
        return column
    if isinstance(column, bool) or not isinstance(column, Integral) or column < 1:
        raise SettingsError(f"{option}= is one column's header, or its number from 1, not {column!r}.")
    return str(column)


def _separator(separator: object) -> str | None:
    if separator is None or isinstance(separator, str):
        return separator and {"none": NO_TAGS, "space": " "}.get(separator.lower(), separator)
    raise SettingsError(f"tag_separator= is text, such as ';', or 'none' for no tags, not {separator!r}.")


def _class_order(samples: list[Sample], classes: Sequence[str] | None, names: dict[str, str]) -> list[str]:
    if isinstance(classes, str):
        raise SettingsError(f"classes= is a list, such as ['cat', 'dog'], not the text {classes!r}.")
    if classes is not None:
        wanted = [composed(str(name)) for name in classes]
        return wanted if set(wanted) <= set(names.values()) else [names.get(name, name) for name in wanted]
    found = labels_in(samples)
    return [name for name in dict.fromkeys([*names.values(), *natural_order(found)]) if name in found]


def _colour(colour: Colour | str | None) -> Colour | None:
    if not isinstance(colour, str):
        return colour
    try:
        red, green, blue, *_ = ImageColor.getrgb(colour)
    except ValueError as error:
        raise SettingsError(f"background={colour!r} is not a colour. Write black, white or #808080.") from error
    return red, green, blue
