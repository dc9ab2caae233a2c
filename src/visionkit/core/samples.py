"""What a dataset holds, and what it had to leave out."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
        label: The class name; None if it has no label, or has tags instead.
        tags: In multi-label data, its tags, sorted. `()` is the answer "no tag"; None is no answer.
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
    tags: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.tags is not None:
            object.__setattr__(self, "tags", tuple(sorted(set(self.tags))))

    @property
    def labels(self) -> tuple[str, ...]:
        """Its tags, or its one class."""
        return self.tags or (() if self.label is None else (self.label,))

    @property
    def labelled(self) -> bool:
        return self.label is not None or self.tags is not None

    @property
    def key(self) -> tuple[str, str | None]:
        """Equal for the rows of one split that list the same picture."""
        return os.fspath(self.path or self.name), self.split

    @property
    def caption(self) -> str | None:
        """Its class or its tags, for people to read; None without a label."""
        return self.label if self.tags is None else ", ".join(self.tags) or "no tag"

    def renamed(self, names: Mapping[str, str]) -> Sample:
        """The same with these of its labels replaced."""
        if names.keys().isdisjoint(self.labels):
            return self
        labels = tuple(names.get(label, label) for label in self.labels)
        return replace(self, label=labels[0]) if self.tags is None else replace(self, tags=labels)

    def tagged(self) -> Sample:
        """The same in multi-label data, where a class is a picture's only tag."""
        return self if self.label is None else replace(self, label=None, tags=self.labels)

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
            `"conflict"` (it has two labels), `"repeated"` (listed again), `"stray"` (outside every split,
            a mask, or in a second copy of the set) or `"seen"` (not scored, as the model has trained on it).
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
