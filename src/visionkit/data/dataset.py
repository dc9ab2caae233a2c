"""The dataset: a list of samples, and how to read them."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typing_extensions import TypeVar

from visionkit.base.text import counted, some_of
from visionkit.core.samples import Problem, Sample
from visionkit.core.task import MULTI_LABEL, SINGLE_LABEL, Task
from visionkit.data.bit_depth import LazyDecoding
from visionkit.data.decode import Decoding
from visionkit.data.groups import Grouping
from visionkit.data.labelling import labels_in
from visionkit.data.names import natural_order
from visionkit.data.pixels import Colour
from visionkit.data.reader import Loader, read_image
from visionkit.data.screening import screen
from visionkit.data.splits import split_indices
from visionkit.errors import DataError, ImageError

Item = TypeVar("Item", covariant=True, default=NDArray[np.uint8])
NewItem = TypeVar("NewItem")

SPLITS = ("train", "val", "test")
_SHOWN_PICTURES = 12


if TYPE_CHECKING:
    from torch.utils.data import Dataset
else:

    class Dataset(Generic[Item]):
        """A DataLoader needs torch's base class only for type checking, and importing torch takes seconds."""


class ImageDataset(Dataset[tuple[Item, Any]], Generic[Item]):
    """Pictures with their labels, from `open_dataset`. It works in a plain `torch.utils.data.DataLoader`.

    An item is `(picture, target)`. The picture is what `transform` makes of the Pillow image, or else a
    uint8 `H×W×3` array. The target is the index into `classes` (-1 without a label), after
    `target_transform`. For tags it is a float32 array with a 0 or 1 for each class (all -1 without a label).

    Attributes:
        samples: The pictures, in the order in which they were listed.
        classes: The class names, in output order.
        multi_label: Whether a picture has any number of tags, rather than one class.
        problems: What was left out so far, and why. `readable()` adds the files that don't decode.
        kept: The names that a decisions file marks as reviewed and right.
        decisions_file: That file, if it was given by name or a browser renamed it.
        loader: Your own function from a path to a picture, used in place of the decoder.
        transform: Applied to each Pillow image.
        target_transform: Applied to each class index.
        origin: Where the pictures came from, for messages.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        classes: Iterable[str] | None = None,
        *,
        problems: Iterable[Problem] = (),
        kept: Iterable[str] = (),
        decisions_file: Path | None = None,
        background: Colour | None = None,
        white_level: int | None = None,
        loader: Loader | None = None,
        transform: Callable[[Image.Image], Item] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        origin: str = "the dataset",
    ) -> None:
        self.samples: Sequence[Sample] = list(samples)
        self.multi_label = any(sample.tags is not None for sample in self.samples)
        if self.multi_label:
            self.samples = [sample.tagged() for sample in self.samples]
        found = labels_in(self.samples)
        self.classes = natural_order(found) if classes is None else list(classes)
        self._index_of = {name: index for index, name in enumerate(self.classes)}
        if len(self._index_of) < len(self.classes):
            raise DataError(f"classes= names a class twice: {some_of(self.classes, 20)}.")
        if unknown := found.difference(self.classes):
            raise DataError(
                f"{origin} has labels that classes= (--classes) lacks: {some_of(natural_order(unknown))}. "
                f"It lists {some_of(self.classes, 20)}. List every class."
            )
        self.problems = list(problems)
        self.kept = frozenset(kept)
        self.decisions_file = decisions_file
        self.loader = loader
        self.transform = transform
        self.target_transform = target_transform
        self.origin = origin
        self._background, self._white_level = background, white_level
        self._decoding = LazyDecoding(self.decoding_over(Decoding()), () if loader else self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Item, Any]:
        image = self.read(index)
        picture: Any = np.array(image) if self.transform is None else self.transform(image)
        [label] = self._encoded([self.samples[index]], missing=-1)
        target: Any = label.astype(np.float32) if label.ndim else int(label)
        return picture, target if self.target_transform is None else self.target_transform(target)

    def __iter__(self) -> Iterator[tuple[Item, Any]]:
        return (self[index] for index in range(len(self)))

    def __add__(self, other: ImageDataset[Item]) -> ImageDataset[Item]:  # type: ignore[override]
        """Both sets' pictures, with this one's classes and then the other's new ones.

        Raises:
            DataError: One has tags and the other classes, or they were opened with options that differ.
        """
        if not isinstance(other, ImageDataset):
            return NotImplemented
        origin = f"{self.origin} and {other.origin}"
        if self.classes and other.classes and self.multi_label != other.multi_label:
            raise DataError(f"Of {origin}, only one has tags. To join them, open the other with tag_separator=';'.")
        options = self._options()
        if differing := [f"{name}=" for name, value in other._options().items() if value != options[name]]:
            raise DataError(f"{origin} were opened with different {some_of(differing)}. Give both the same.")
        taken = {sample.name for sample in self.samples}
        samples = [*self.samples]
        for sample in other.samples:
            free = sample.path.as_posix() if sample.path else f"picture {len(samples)}"
            samples.append(replace(sample, name=free) if sample.name in taken else sample)
        if any(sample.split for sample in samples):
            samples = [replace(sample, split=sample.split or "train") for sample in samples]
        classes = dict.fromkeys(self.classes + other.classes)
        kept = self.kept | (other.kept - taken)
        return ImageDataset(
            samples, classes, problems=self.problems + other.problems, kept=kept, origin=origin, **options
        )

    def _options(self) -> dict[str, Any]:
        names = ("background", "white_level", "loader", "transform", "target_transform")
        values = (self._background, self._white_level, self.loader, self.transform, self.target_transform)
        return dict(zip(names, values, strict=True))

    @property
    def decoding(self) -> Decoding:
        """The background, and the one range of the set's 16-bit pictures."""
        return self._decoding.get()

    def decoding_over(self, base: Decoding) -> Decoding:
        """`base`, such as a model's decoding, with the background and white level that this set was given."""
        return Decoding(
            background=base.background if self._background is None else self._background,
            white_level=base.white_level if self._white_level is None else self._white_level,
        )

    @property
    def task(self) -> Task:
        return MULTI_LABEL if self.multi_label else SINGLE_LABEL

    @property
    def labels(self) -> NDArray[np.int64]:
        """Each sample's index into `classes`, or -1 without a label. For tags, `N×classes` of 0 and 1."""
        return self._encoded(self.samples, missing=0)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Whether each sample has a label. "No tag" is one."""
        return np.array([sample.labelled for sample in self.samples], bool)

    def _encoded(self, samples: Sequence[Sample], missing: int) -> NDArray[np.int64]:
        """`missing` fills the row of a picture whose tags are not known."""
        rows = self.task.encode([[self._index_of[name] for name in each.labels] for each in samples], len(self.classes))
        if missing:
            rows[[not each.labelled for each in samples]] = missing
        return rows

    @property
    def class_counts(self) -> dict[str, int]:
        """The number of pictures in each class, in class order."""
        counts = Counter(label for sample in self.samples for label in sample.labels)
        return {name: counts[name] for name in self.classes}

    @property
    def splits(self) -> dict[str, ImageDataset[Item]]:
        """The layout's own `"train"`, `"val"` and `"test"` parts; empty if it has none."""
        parts = {
            split: [index for index, sample in enumerate(self.samples) if sample.split == split] for split in SPLITS
        }
        return {split: self.subset(indices) for split, indices in parts.items() if indices}

    def read(self, index: int, at_least: tuple[int, int] | None = None) -> Image.Image:
        """One picture as upright RGB, before any transform. `at_least` is as in `load_image`."""
        return read_image(self.samples[index].source, decoding=self.decoding, loader=self.loader, at_least=at_least)

    def subset(self, indices: Iterable[int], problems: Iterable[Problem] = ()) -> ImageDataset[Item]:
        """These samples, with the same classes and decoding, and with `problems` added."""
        part = copy.copy(self)
        part.samples = [self.samples[index] for index in indices]
        part.problems = [*self.problems, *problems]
        return part

    def with_transform(
        self, transform: Callable[[Image.Image], NewItem] | None, target_transform: Callable[[int], Any] | None = None
    ) -> ImageDataset[NewItem]:
        """The same pictures under another transform. The target transform stays unless one is given."""
        changed: ImageDataset[Any] = copy.copy(self)
        changed.transform = transform
        changed.target_transform = target_transform or self.target_transform
        return changed

    def with_decoding(self, decoding: Decoding) -> ImageDataset[Item]:
        """The same pictures decoded as another set was, such as a model's training set."""
        changed = copy.copy(self)
        changed._decoding = LazyDecoding(decoding)
        return changed

    def pooled(self) -> ImageDataset[Item]:
        """The same pictures as one set, without the layout's own splits."""
        changed = copy.copy(self)
        changed.samples = [replace(sample, split=None) if sample.split else sample for sample in self.samples]
        return changed

    def readable(self) -> ImageDataset[Item]:
        """Decode everything once, and move what is unreadable or in conflict to `problems`."""
        found = screen(self)
        return self.subset(found.usable, found.problems)

    def split(self, held_out: float | int, *, seed: int = 0) -> tuple[ImageDataset[Item], ImageDataset[Item]]:
        """Split the readable pictures into `(rest, held_out)`, class by class.

        Copies, shots of one scene and the pictures of one group stay together. The result depends on the pictures'
        content and the seed, not on their order. The layout's own splits are pooled.

        Args:
            held_out: A fraction between 0 and 1, or a number of pictures.
            seed: Another seed gives another split.
        """
        found = screen(self)
        usable = self.subset(found.usable, found.problems).pooled()
        groups = Grouping(usable.samples, found.digests, partial(found.rows.take, indices=found.usable)).groups
        rest, held = split_indices(self.task.strata(usable.labels), groups, found.digests, held_out, seed)
        if not len(held):
            raise DataError(
                f"Nothing can be held out of {self.origin}: that would take a class's only picture, or only "
                "group of pictures or copies. Add different pictures."
            )
        return usable.subset(rest), usable.subset(held)

    def _facts(self) -> dict[str, str]:
        counts = [f"{name} {count:,}" for name, count in self.class_counts.items()]
        splits = Counter(sample.split for sample in self.samples)
        problems = Counter(problem.kind for problem in self.problems)
        facts = {
            "tags" if self.multi_label else "classes": some_of(counts, 10) or "no labels",
            "splits": ", ".join(f"{name} {splits[name]:,}" for name in SPLITS if splits[name]),
            "left out": ", ".join(f"{count:,} {kind}" for kind, count in problems.items()),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def __repr__(self) -> str:
        facts = "".join(f"; {name}: {fact}" for name, fact in self._facts().items())
        return f"<ImageDataset of {counted(len(self), 'picture')}{facts}>"

    def _repr_html_(self) -> str:
        from visionkit.pages.notebook import gallery_html

        pictures = []
        for index in range(0, len(self), len(self) // _SHOWN_PICTURES + 1):
            with suppress(ImageError):
                sample = self.samples[index]
                pictures.append((self.read(index, (128, 128)), sample.caption or sample.name))
        return gallery_html(f"ImageDataset of {counted(len(self), 'picture')}", self._facts(), pictures)
