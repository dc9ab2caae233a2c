"""A list of paths or of pictures in memory, as samples."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from visionkit.core.samples import ImageSource, Sample
from visionkit.data.formats.cells import LABEL_FILES
from visionkit.data.formats.folders import matches
from visionkit.data.labelling import label_text, one_each
from visionkit.data.listing import Listed
from visionkit.data.names import has_picture_suffix
from visionkit.errors import DataError

_AS_LISTS = "Give a list of paths or pictures, and their labels as another: open_dataset(pictures, labels=labels)."


def list_given(
    pictures: Iterable[ImageSource],
    labels: Iterable[Any] | None,
    pattern: str | None,
    classes: Sequence[str] | None,
    *,
    any_kind: bool,
) -> Listed:
    samples = [
        Sample(path=Path(picture).absolute(), label=None, name=Path(picture).as_posix())
        if isinstance(picture, str | os.PathLike)
        else Sample(path=None, label=None, name=f"picture {index}", picture=picture)
        for index, picture in enumerate(_given_pictures(pictures, any_kind=any_kind))
    ]
    if not samples:
        raise DataError("The list holds no pictures.")
    if labels is not None:
        values = _from_matrix(one_each("labels", labels, len(samples)), classes)
    elif pattern is not None:
        values = matches("pattern", pattern, [sample.name for sample in samples])
    else:
        return list(samples)
    return [
        replace(sample, tags=tuple(filter(None, map(label_text, value))))
        if _is_several(value)
        else replace(sample, label=None if value is None else label_text(value) or "")
        for sample, value in zip(samples, values, strict=True)
    ]


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping) and getattr(value, "ndim", 1) > 0


def _from_matrix(rows: list[Any], classes: Sequence[str] | None) -> list[Any]:
    """Rows of 0 and 1 mark columns, which `classes` names. Any other labels stay as they are."""
    widths = {len(row) if _is_several(row) and hasattr(row, "__getitem__") else 0 for row in rows}
    if widths == {1} and hasattr(rows[0], "ndim") and classes is None and not isinstance(rows[0][0], str):
        return [row[0] for row in rows]  # A column of numbers.
    if len(widths) > 1 or max(widths) < 2 or any(isinstance(value, str) for value in rows[0]):
        return rows
    matrix = np.array([np.asarray(row) for row in rows])
    if not np.isin(matrix, (0, 1)).all():
        if matrix.dtype.kind == "f":
            raise DataError("labels= has rows of fractions. Give 0 or 1 for each class, or lists of names.")
        return rows
    names = np.array(classes if classes and len(classes) in widths else range(max(widths)))
    marked = [names[row == 1] for row in matrix]
    return [row[0] for row in marked] if all(len(row) == 1 for row in marked) else marked


def _given_pictures(pictures: Any, *, any_kind: bool) -> Iterator[ImageSource]:
    """Refuse whatever can be iterated but is no list of pictures. With `any_kind`, a loader makes the pictures."""
    kind = type(pictures).__name__
    if hasattr(pictures, "columns") or hasattr(pictures, "column_names"):
        raise DataError(
            f"A {kind} can't be opened as it is. Give its columns, as in "
            "open_dataset(table['image'], labels=table['label']), or save it as CSV and open that."
        )
    if isinstance(pictures, Mapping | bytes) or not isinstance(pictures, Iterable):
        raise DataError(f"A {kind} is not a folder, a file or a list of pictures. {_AS_LISTS}")
    shape = tuple(getattr(pictures, "shape", ()))
    if not any_kind and (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
        raise DataError(f"An array of shape {shape} is one picture or a table. Pictures are N×H×W or N×H×W×C.")
    for number, picture in enumerate(pictures):
        if isinstance(picture, str | os.PathLike) and not any_kind:
            name = os.fspath(picture)
            if not has_picture_suffix(name) and (os.path.isdir(name) or name.lower().endswith((*LABEL_FILES, ".zip"))):  # noqa: PTH112
                raise DataError(
                    f"A list holds pictures, and {name} is not one. Open one folder or label file: "
                    "for class folders, the folder that holds them."
                )
        elif not (
            any_kind
            or isinstance(picture, bytes | bytearray | memoryview | Image.Image)
            or hasattr(picture, "__array__")
        ):
            raise DataError(f"Item {number} of the {kind} is a {type(picture).__name__}, not a picture. {_AS_LISTS}")
        yield picture
