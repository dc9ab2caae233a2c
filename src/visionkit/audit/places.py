"""Where the review page may go, and where its decisions come from and belong."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionkit.base import outputs
from visionkit.base.files import cache_folder
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.decisions import DECISIONS_FILE, Decision, read_decisions
from visionkit.data.names import composed
from visionkit.errors import DataError
from visionkit.pages.check import REVIEW_PAGE

PAGE_FILE = "visionkit-check.html"


@dataclass(frozen=True)
class Earlier:
    """The decisions made so far, and the file that holds them or would; None for a list of pictures."""

    path: Path | None
    decisions: dict[str, Decision]

    def settles(self, sample: Sample) -> bool:
        """Whether the user has looked at this picture and vouched for the label that it has now."""
        decision = self.decisions.get(composed(sample.name))
        if decision is None or decision.action == "drop":
            return False
        chosen = (decision.label,) if decision.label else decision.labels
        return decision.action == "keep" or chosen == sample.labels


def earlier_decisions(dataset: ImageDataset[Any]) -> Earlier:
    """The whole file, since it may also hold decisions about another label file's pictures."""
    kept = {composed(name): Decision(action="keep") for name in sorted(dataset.kept)}
    if given := dataset.decisions_file:
        return Earlier(given, kept | read_decisions(given))
    if (origin := _origin(dataset)) is None:
        return Earlier(None, kept)
    path = (origin if origin.is_dir() else origin.parent) / DECISIONS_FILE
    if path.is_file():
        with suppress(DataError):  # Opening has refused a broken file, unless it was told to ignore it.
            return Earlier(path, read_decisions(path) | kept)
    return Earlier(path, kept)


def default_page(dataset: ImageDataset[Any]) -> Path:
    """In the current folder, unless that is among the pictures or has no room for it. Then in the cache."""
    here, origin = Path.cwd().resolve(), _origin(dataset)
    folders = {sample.path.parent for sample in dataset.samples if sample.path}
    if origin and origin.is_dir():
        folders.add(origin)
    with suppress(ValueError):  # There are no files, or they are on several drives.
        folders.add(Path(os.path.commonpath(folders)))
    among_pictures = any(outputs.is_inside(here, folder) for folder in folders)
    if among_pictures or _is_taken(here / PAGE_FILE) or not os.access(here, os.W_OK):
        return cache_folder() / PAGE_FILE
    return here / PAGE_FILE


def require_free(page: Path) -> None:
    outputs.require_free(page, REVIEW_PAGE)


def _is_taken(page: Path) -> bool:
    return os.path.lexists(page) and not outputs.is_replaceable(page, REVIEW_PAGE)


def _origin(dataset: ImageDataset[Any]) -> Path | None:
    path = Path(dataset.origin).expanduser()
    return path.absolute() if path.exists() else None
