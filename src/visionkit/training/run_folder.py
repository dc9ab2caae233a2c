"""The folder of a run, which knows what it was started with and whether it finished."""

import json
import shutil
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from visionkit.base.files import write_file
from visionkit.base.text import counted
from visionkit.classifier.folder import CARD_FILE, RUN_FILE, require_free
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import content_digests
from visionkit.errors import StorageError, TrainingError
from visionkit.training.settings import Settings

FORMAT_VERSION = 1
CHECKPOINTS = "checkpoints"


class RunFolder:
    """Refuses at once a folder that the run must not write to."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self._settings = path, settings
        self._earlier = self._read() if settings.resume and (path / RUN_FILE).exists() else None
        if self._earlier:
            return
        if (path / RUN_FILE).exists() and not (settings.overwrite or self._read()["finished"]):
            raise StorageError(
                f"{path} holds an unfinished run. Pass --resume (resume=True) to go on with it, "
                "or --overwrite (overwrite=True) to start again."
            )
        require_free(path, overwrite=settings.overwrite)

    def begin(self, train: ImageDataset[Any], val: ImageDataset[Any] | None) -> bool:
        """Record the start, and return whether all is done already."""
        pictures = _marks(train, "train") + (_marks(val, "val") if val else [])
        self._record = {"format_version": FORMAT_VERSION, "settings": self._settings.described(), "pictures": pictures}
        if self._earlier:
            changes = _changes(self._earlier, self._record)
            if not changes:
                return bool(self._earlier["finished"]) and (self.path / CARD_FILE).exists()
            if not self._settings.overwrite:
                raise TrainingError(
                    f"The run in {self.path} can't be resumed, because {'; '.join(changes)}. "
                    "Undo that, or pass --overwrite (overwrite=True) to start again."
                )
        for checkpoint in (self.path / CHECKPOINTS).glob(f"*/{CARD_FILE}"):
            checkpoint.unlink()  # First, so that a half-deleted checkpoint is none.
            shutil.rmtree(checkpoint.parent, ignore_errors=True)
        self._write(finished=False)
        return False

    def withdraw(self) -> None:
        """After an error: a run that left nothing must not stand in the way of the next try."""
        if not any((self.path / CHECKPOINTS).glob(f"*/{CARD_FILE}")):
            with suppress(OSError):
                (self.path / RUN_FILE).unlink()
                self.path.rmdir()

    def finish(self) -> None:
        self._write(finished=True)

    def _write(self, *, finished: bool) -> None:
        write_file(self.path / RUN_FILE, json.dumps({"finished": finished} | self._record))

    def _read(self) -> dict[str, Any]:
        try:
            record = json.loads((self.path / RUN_FILE).read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise ValueError("a newer visionkit wrote it")
            return {key: record[key] for key in ("finished", "settings", "pictures")}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StorageError(
                f"{self.path / RUN_FILE} is not a record that this visionkit can read ({error}). "
                "Choose another folder, or pass --overwrite (overwrite=True) without --resume."
            ) from error


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = [
        f"{name} was {old} and is now {now['settings'].get(name)}"
        for name, old in before["settings"].items()
        if old != now["settings"].get(name)
    ]
    old, new = Counter(before["pictures"]), Counter(now["pictures"])
    if old != new:
        gone, added = (old - new).total(), (new - old).total()
        changes.append(
            f"the data changed: {counted(gone, 'picture')} gone and {added:,} new "
            "(one with another label, group or content counts as both)"
        )
    elif before["pictures"] != now["pictures"]:
        changes.append("the pictures are listed in another order")
    return changes


def _marks(dataset: ImageDataset[Any], side: str) -> list[str]:
    """A mark for each picture, which changes with anything about it that changes the model."""
    return [
        f"{zlib.crc32(ascii((side, digest, sample.label, label, sample.group, dataset.decoding)).encode()):08x}"
        for sample, label, digest in zip(
            dataset.samples, dataset.labels.tolist(), content_digests(dataset), strict=True
        )
    ]
