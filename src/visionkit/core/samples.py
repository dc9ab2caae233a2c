"""What a dataset holds, and what it had to leave out."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from numpy.typing import NDArray
from PIL import Image

from visionkit.errors import ImageError

if TYPE_CHECKING:
    import torch

ImageSource: TypeAlias = Union[str, os.PathLike[str], bytes, Image.Image, NDArray[Any], "torch.Tensor"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    """One picture and its label.

    Attributes:
        path: The file; None for a picture in memory.
        label: The class name; None if it has no label.
        name: A stable name with forward slashes: as listed, or relative to the dataset's folder.
        split: `"train"`, `"val"` or `"test"`, if the layout says.
        group: Pictures of one group stay in one split.
        row: The line of the label file that lists it.
        picture: The picture itself, if it is in memory.
    """

    path: Path | None
    label: str | None
    name: str
    split: str | None = None
    group: str | None = None
    row: int | None = None
    picture: ImageSource | None = field(default=None, repr=False, compare=False)

    @property
    def source(self) -> ImageSource:
        """What `load_image` takes: the path, or the picture in memory."""
        source = self.path or self.picture
        if source is None:
            raise ImageError(f"{self.name}: there is neither a file nor a picture in memory.")
        return source


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem:
    """A picture or row that was left out, and why.

    Attributes:
        name: The picture's name, as in `Sample.name`.
        kind: `"missing"`, `"ambiguous"` (several files fit), `"unreadable"`, `"unlabelled"`,
            `"conflict"` (it has two labels), `"repeated"` (listed again) or `"stray"` (outside every split,
            a mask, or in a second copy of the set).
        reason: The cause, with the label file and row if there is one.
        path: The file, if it exists.
        row: The line of the label file that lists it.
    """

    name: str
    kind: str
    reason: str
    path: Path | None = None
    row: int | None = None

    def __str__(self) -> str:
        return self.reason if self.name in self.reason else f"{self.name}: {self.reason}"
