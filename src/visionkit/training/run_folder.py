"""The folder of a run, which knows what it was started with and whether it finished.

A run that is to replace another keeps its record and checkpoints in a subfolder until its model exists.
"""

import json
import re
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from visionkit.base import outputs
from visionkit.base.files import write_file
from visionkit.base.text import counted
from visionkit.classifier.folder import CARD_FILE, REPORT_FILE, RUN_FILE, read_folder, require_free, write_folder
from visionkit.classifier.model import Classifier
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import content_digests
from visionkit.errors import ModelError, StorageError, TrainingError
from visionkit.pages.report import TRAINING_REPORT
from visionkit.training.checkpoint_folders import CHECKPOINTS, checkpoints_in, move_checkpoint, remove_checkpoint
from visionkit.training.context import FitContext
from visionkit.training.settings import Settings, differences

FORMAT_VERSION = 1
_NEXT_RUN = "next-run-"

Record = dict[str, Any]


class RunFolder:
    """Refuses at once a folder that the run must not write to."""

    def __init__(self, path: Path, context: FitContext) -> None:
        self.path, self._context = path, context
        self.settings = settings = context.settings
        _require_apart_from_inputs(path, context)
        numbered = [each for each in path.glob(f"{_NEXT_RUN}*") if re.fullmatch(rf"{_NEXT_RUN}\d+", each.name)]
        places = [*sorted(numbered, key=lambda each: -int(each.name.removeprefix(_NEXT_RUN))), path]
        self._records = {place: _read(place / RUN_FILE) for place in places if (place / RUN_FILE).exists()}
        """The runs that are here already, from the latest."""
        if not (settings.resume or settings.overwrite) and not all(each["finished"] for each in self._records.values()):
            raise StorageError(
                f"{path} holds an unfinished run. Pass --resume (resume=True) to go on with it, "
                "or --overwrite (overwrite=True) to start again."
            )
        require_free(path, overwrite=settings.overwrite or (settings.resume and bool(self._records)))
        outputs.require_writable(path / CHECKPOINTS)
        if not self._records and any((path / CHECKPOINTS).glob("*")):
            raise StorageError(f"{path / CHECKPOINTS} is not part of a run here. Choose another folder, or move it.")

    @property
    def checkpoints(self) -> Path:
        return self._place / CHECKPOINTS

    def begin(self) -> bool:
        """Record the start, and return whether all is done already."""
        train, val = self._context.train, self._context.val
        pictures = _marks(train, "train") + (_marks(val, "val") if val else [])
        resumed = self._resumed(pictures) if self.settings.resume else None
        if resumed == self.path and self._records[resumed]["finished"] and (self.path / CARD_FILE).exists():
            return True
        outputs.require_free(self.path / REPORT_FILE, TRAINING_REPORT)
        self._record = {"format_version": FORMAT_VERSION, "settings": self.settings.described(), "pictures": pictures}
        if resumed:
            self._place, self._record = resumed, self._records[resumed]
            return False
        free = (place for number in count(1) if not (place := self.path / f"{_NEXT_RUN}{number}").exists())
        self._place = next(free) if self._records or (self.path / CARD_FILE).exists() else self.path
        self._write(self._place, finished=False)
        return False

    def withdraw(self) -> None:
        """After an error: a new run that left nothing must not stand in the way of the next try."""
        if self._place not in self._records and not checkpoints_in(self.checkpoints):
            _remove_run(self._place)

    def save(self, model: Classifier) -> None:
        """Write the model, and only then let go of what it replaces."""
        write_folder(self.path, model.card, model.parts)
        if self._place != self.path:
            self._write(self.path, finished=False)
            for old in checkpoints_in(self.path / CHECKPOINTS):
                remove_checkpoint(old)
            for new in checkpoints_in(self.checkpoints):
                move_checkpoint(new, self.path / CHECKPOINTS / new.name)
        for place in {self._place, *self._records} - {self.path}:
            _remove_run(place)

    def finish(self) -> None:
        self._write(self.path, finished=True)

    def _resumed(self, pictures: list[str]) -> Path | None:
        """The place of the run with these settings and pictures, if there is one."""
        reasons = []
        for place, record in self._records.items():
            described, settings = _migrated(record["settings"], self.settings)
            if not (changes := differences(described, settings) + _data_changes(record["pictures"], pictures)):
                self.settings = settings
                return place
            reasons.append("; ".join(changes))
        if reasons and not self.settings.overwrite:
            raise TrainingError(
                f"The run in {self.path} can't be resumed, because {reasons[0]}. "
                "Undo that, or pass --overwrite (overwrite=True) to start again."
            )
        return None

    def _write(self, place: Path, *, finished: bool) -> None:
        write_file(place / RUN_FILE, json.dumps(self._record | {"finished": finished}))


def _require_apart_from_inputs(out: Path, context: FitContext) -> None:
    for dataset in filter(None, (context.train, context.val)):
        within_the_data = outputs.is_inside(out, dataset.origin)
        for folder in {sample.path.parent for sample in dataset.samples if sample.path}:
            if outputs.is_same_file(folder, out) or (within_the_data and outputs.is_inside(folder, out)):
                raise StorageError(f"{out} holds pictures of {dataset.origin}. Give the model a folder of its own.")
    for folder in [out, *checkpoints_in(out / CHECKPOINTS)] if context.earlier else []:
        with suppress(ModelError):
            if context.earlier and read_folder(folder, set())[0] == context.earlier.card:
                raise StorageError(f"{folder} holds the model that is trained on from. Choose another folder for out.")


def _remove_run(place: Path) -> None:
    for checkpoint in checkpoints_in(place / CHECKPOINTS):
        remove_checkpoint(checkpoint)
    with suppress(OSError):
        (place / CHECKPOINTS).rmdir()
    with suppress(OSError):
        (place / RUN_FILE).unlink()
        place.rmdir()


def _read(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise ValueError("a newer visionkit wrote it")
        return {key: record[key] for key in ("finished", "format_version", "settings", "pictures")}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"{path} is not the record of a run that this visionkit can read ({error}). "
            "Choose another folder, or move that file away."
        ) from error


def _migrated(described: dict[str, str], settings: Settings) -> tuple[dict[str, str], Settings]:
    """In a run from before `plain`, naming an optimiser chose the plain loop. It goes on as it began."""
    if "plain" in described or described["optimizer"] == "None":
        return described, settings
    return described | {"plain": "True"}, settings if settings.backbone else replace(settings, plain=True)


def _data_changes(before: list[str], now: list[str]) -> list[str]:
    old, new = Counter(before), Counter(now)
    if old == new:
        return [] if before == now else ["the pictures are listed in another order"]
    gone, added = (old - new).total(), (new - old).total()
    return [
        f"the data changed: {counted(gone, 'picture')} gone and {added:,} new "
        "(one with another label, group or content counts as both)"
    ]


def _marks(dataset: ImageDataset[Any], split: str) -> list[str]:
    """A mark for each picture, which changes with anything about it that changes the model."""
    return [
        f"{zlib.crc32(ascii((split, digest, sample.caption, label, sample.group, dataset.decoding)).encode()):08x}"
        for sample, label, digest in zip(
            dataset.samples, dataset.labels.tolist(), content_digests(dataset), strict=True
        )
    ]
