"""The collected folder: a folder per class, and a manifest with a line per picture.

A picture is written under a hidden name, then entered in the manifest, then moved into its class.
So no visible picture is ever partial or without its credit, wherever the process is killed.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from visionkit.base.files import PARTIAL_SUFFIX, rename, write_file
from visionkit.base.progress import say
from visionkit.collecting.pictures import Picture
from visionkit.collecting.summary import LeftOutError, Reason
from visionkit.core.crawler import Candidate
from visionkit.data.class_folders import folder_name
from visionkit.data.names import composed, on_disk
from visionkit.data.walk import picture_names
from visionkit.errors import DataError, StorageError

MANIFEST = "manifest.jsonl"
VERSION = 1
_PENDING = ".pending"


class Store:
    """What the folder holds. A picture that the user has deleted stays known, and is not fetched again."""

    def __init__(self, folder: Path, entries: list[dict[str, Any]]) -> None:
        self.folder = folder
        self.urls = {entry["url"] for entry in entries}
        self._files = {entry[key]: entry["file"] for entry in entries for key in ("sha256", "pixels_sha256")}
        self._listed = {folder / on_disk(entry["file"]) for entry in entries}

    def open_class(self, name: str) -> int:
        """Count a class's pictures, and take note of those that the user put there."""
        folder = self.folder / on_disk(name)
        paths = [folder / each for each in picture_names(folder)] if folder.exists() else []
        for path in set(paths) - self._listed:
            with path.open("rb") as file:
                self._files[hashlib.file_digest(file, "sha256").hexdigest()] = f"{name}/{composed(path.name)}"
        return len(paths)

    def keep(self, picture: Picture, name: str, candidate: Candidate, *, crawler: str, query: str) -> None:
        if original := self._files.get(picture.sha256) or self._files.get(picture.pixels_sha256):
            raise LeftOutError(Reason.COPY, f"the same as {original}")
        file = f"{name}/{picture.sha256[:20]}.{picture.suffix}"
        if os.path.lexists(self.folder / on_disk(file)):  # An edited copy, whose manifest line is gone.
            raise LeftOutError(Reason.COPY, f"{file} exists already")
        entry = {
            "version": VERSION,
            "file": file,
            "class": name,
            **{key: value for key, value in vars(candidate).items() if key != "label"},
            "crawler": crawler,
            "query": composed(query),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **{key: getattr(picture, key) for key in ("width", "height", "sha256", "pixels_sha256")},
        }
        pending = write_file(self.folder / f".{picture.sha256}{_PENDING}", picture.content)
        with (self.folder / MANIFEST).open("ab") as manifest:
            manifest.write(json.dumps(entry, ensure_ascii=False).encode(errors="replace") + b"\n")
            manifest.flush()
            os.fsync(manifest.fileno())
        _publish(pending, entry)
        self.urls.add(candidate.url)
        self._files[picture.sha256] = self._files[picture.pixels_sha256] = entry["file"]


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Hold the folder for one run. Another run waits for its turn."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            try:
                yield Store(folder, _recover(folder))
            except BaseException:
                with suppress(OSError):
                    _recover(folder)
                raise
    except OSError as error:
        raise StorageError(
            f"Can't collect into {folder}: {error.strerror or error}. "
            "What was kept is safe; mend that, and run the same command again."
        ) from error


def _lock(folder: Path) -> Any:
    lock = FileLock(folder / ".collect.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(f"Another run is collecting into {folder}. Waiting for it to finish.")
        return lock.acquire()


def _recover(folder: Path) -> list[dict[str, Any]]:
    """Read the manifest, and finish or undo the step that an interrupted run was taking."""
    entries = _read_manifest(folder / MANIFEST)
    entered = {f".{entry['sha256']}{_PENDING}": entry for entry in entries}
    for path in [*folder.glob(f".{'[0-9a-f]' * 64}{_PENDING}"), *folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}")]:
        if path.name in entered:
            _publish(path, entered[path.name])
        else:
            path.unlink()
    return entries


def _publish(pending: Path, entry: dict[str, Any]) -> None:
    # The manifest may have come from anyone, so its path is not allowed out of the folder.
    name, _, file = entry["file"].partition("/")
    target = pending.parent / on_disk(folder_name(name)) / on_disk(folder_name(file))
    target.parent.mkdir(exist_ok=True)
    if os.path.lexists(target):
        pending.unlink()
    else:
        rename(pending, target)


def _read_manifest(path: Path) -> list[dict[str, Any]]:
    content = path.read_bytes() if path.exists() else b""
    *lines, last = content.split(b"\n")
    entries = [_entry(line, path, number) for number, line in enumerate(lines, 1) if line.strip()]
    if last:  # cut short by a kill or a full disk, or saved by an editor without its line end
        start = f'{{"version": {VERSION}, "file": "'.encode()
        torn = last[: len(start)] == start[: len(last)] and not _is_json(last)
        if torn:
            os.truncate(path, len(content) - len(last))
        else:
            entries.append(_entry(last, path, len(lines) + 1))
            write_file(path, content + b"\n")
    return entries


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _entry(line: bytes, path: Path, number: int) -> dict[str, Any]:
    entry: Any = json.loads(line) if _is_json(line) else None
    match entry:
        case {"version": int(version)} if version > VERSION:
            raise DataError(f"{path} has format version {version}. Upgrade visionkit to add to this folder.")
        case {"file": str(), "url": str(), "sha256": str(), "pixels_sha256": str()}:
            return dict(entry)
    raise DataError(
        f"{path}, line {number}, is not a manifest entry. "
        "If the file is your own, use another folder; if not, remove the line."
    )
