"""What `predict` returns, and the files that can be made from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, overload

from visionkit.base.files import StrPath
from visionkit.base.outputs import OutputKind
from visionkit.base.text import counted
from visionkit.classifier.shift import Quantiles, shift_cautions
from visionkit.classifier.sorting import UNFAMILIAR, UNTAGGED, class_folders, copy_picture, require_apart
from visionkit.classifier.tables import COLUMNS, SUBMISSION, TABLE, require_place, write_table
from visionkit.core.cautions import Caution, as_text
from visionkit.errors import DataError

TAG_SEPARATOR = ";"
_SHOWN_IN_A_NOTEBOOK = 12


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The answer for one picture.

    Attributes:
        path: The picture's file; None for a picture in memory.
        name: The picture as it was named in its list or folder.
        label: The class; None if the picture can't be read, or the model gives tags.
        tags: The tags, sorted, if the model gives tags. `()` is the answer "no tag".
        probability: The calibrated probability that the answer is right. With tags, that all of it is.
        probabilities: Every class's probability, by name.
        unfamiliar: Whether the picture is unlike those trained on, so that the label means little. None if the
            model had too few pictures to tell.
        unfamiliarity: The distance behind `unfamiliar`, which is true above 1.
        error: Why the picture can't be read.
        origin: The folder or list that was given for it. Outputs are kept from harming that.
    """

    path: Path | None
    name: str
    label: str | None = None
    tags: tuple[str, ...] | None = None
    probability: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict, repr=False)
    unfamiliar: bool | None = None
    unfamiliarity: float | None = field(default=None, repr=False)
    error: str | None = None
    origin: Path | None = field(default=None, repr=False, compare=False)

    @property
    def labels(self) -> tuple[str, ...]:
        """Its tags, or its one class."""
        return self.tags or (() if self.label is None else (self.label,))

    @property
    def caption(self) -> str | None:
        """Its class or its tags, for people to read; None without an answer."""
        return self.label if self.tags is None else ", ".join(self.tags) or "no tag"

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        fields = ("name", "label", "probability", "probabilities", "unfamiliar", "unfamiliarity", "error")
        return {"path": self.path and str(self.path), "labels": list(self.labels)} | {
            name: getattr(self, name) for name in fields
        }

    def __str__(self) -> str:
        if self.error:
            return f"error: {self.error}"
        return f"{self.caption} {self.probability:.1%}{' (unfamiliar)' if self.unfamiliar else ''}"

    def copy_into(self, folder: StrPath) -> Path | None:
        """Copy the picture into `folder/LABEL`, or `folder/_unfamiliar`, never over a file or into its own dataset.

        With tags it goes into each tag's folder, or into `folder/_untagged`, and the first copy is returned.
        """
        if self.path is None or self.caption is None:
            return None
        classes = tuple(self.probabilities or self.labels)
        names = [UNFAMILIAR] if self.unfamiliar else [class_folders(classes)[label] for label in self.labels]
        places = [Path(folder, name) for name in names or [UNTAGGED]]
        for place in places:
            require_apart(place, self.path.parent, self.origin, classes)
        copies = [copy_picture(self.path, place) for place in places]
        return copies[0]


class Predictions(Sequence[Prediction]):
    """One `Prediction` for each input, in order."""

    def __init__(
        self, predictions: Iterable[Prediction], classes: Sequence[str], held_out: Quantiles | None = None
    ) -> None:
        self._all = list(predictions)
        self._classes, self._held_out = classes, held_out

    @property
    def cautions(self) -> list[Caution]:
        """Reasons to doubt these answers as a batch; empty where all is well."""
        distances = [each.unfamiliarity for each in self._all if each.unfamiliarity is not None]
        return shift_cautions(distances, self._held_out)

    @property
    def caveat(self) -> str:
        """The cautions as one text."""
        return as_text(self.cautions)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> "Predictions": ...
    def __getitem__(self, index: int | slice) -> "Prediction | Predictions":
        if isinstance(index, slice):
            return Predictions(self._all[index], self._classes, self._held_out)
        return self._all[index]

    def __len__(self) -> int:
        return len(self._all)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'prediction')}: {self._tally()}{self.caveat and '. '}{self.caveat}>"

    def to_dict(self) -> dict[str, Any]:
        """The answers and the cautions as plain data for JSON."""
        return {
            "predictions": [each.to_dict() for each in self._all],
            "cautions": [asdict(caution) for caution in self.cautions],
            "caveat": self.caveat,
        }

    def to_csv(self, path: StrPath, *, probabilities: bool = False) -> Path:
        """Write `path,label,probability,unfamiliar,error`, and on request a column for each class."""
        return self._write(path, TABLE, table_rows(self, self._classes if probabilities else (), TAG_SEPARATOR))

    def to_submission(
        self,
        path: StrPath,
        *,
        header: tuple[str, str] = ("Image", "Class"),
        probabilities: bool = False,
        tag_separator: str = TAG_SEPARATOR,
    ) -> Path:
        """Write a competition's file: each picture's name as it was listed, and its class or its tags."""
        classes = self._classes if probabilities else ()
        return self._write(path, SUBMISSION, submission_rows(self, header, classes, tag_separator))

    def _write(self, path: StrPath, kind: OutputKind, rows: Iterable[list[str]]) -> Path:
        require_place(path, kind, {given for each in self._all for given in (each.path, each.origin)})
        return write_table(path, kind, rows)

    def _tally(self) -> dict[str, int]:
        return dict(Counter(each.caption or "unreadable" for each in self).most_common(_SHOWN_IN_A_NOTEBOOK))

    def _repr_html_(self) -> str:
        from visionkit.data.decode import load_image
        from visionkit.pages.notebook import gallery_html

        pictures = []
        for each in self._all[:_SHOWN_IN_A_NOTEBOOK]:
            try:
                if each.path:
                    pictures.append((load_image(each.path, at_least=(160, 160)), f"{each.name}: {each}"))
            except DataError:
                continue
        facts = {label: f"{number:,}" for label, number in self._tally().items()}
        facts |= {"Caution": self.caveat} if self.caveat else {}
        return gallery_html(counted(len(self), "prediction"), facts, pictures)


def table_rows(predictions: Iterable[Prediction], classes: Sequence[str], separator: str) -> Iterator[list[str]]:
    yield [*COLUMNS, *(f"p({name})" for name in classes)]
    for each in predictions:
        unfamiliar = "" if each.unfamiliar is None else str(each.unfamiliar).lower()
        cells = [str(each.path or each.name), separator.join(each.labels), _number(each.probability), unfamiliar]
        yield [*cells, each.error or "", *(_number(each.probabilities.get(name)) for name in classes)]


def submission_rows(
    predictions: Iterable[Prediction], header: tuple[str, str], classes: Sequence[str], separator: str
) -> Iterator[list[str]]:
    yield [*header, *classes]
    for each in predictions:
        yield [each.name, separator.join(each.labels), *(_number(each.probabilities.get(name)) for name in classes)]


def _number(probability: float | None) -> str:
    return "" if probability is None else f"{probability:.6f}"
