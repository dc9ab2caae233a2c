"""What is computed for a picture, kept between runs.

An entry's key is the picture's content and a description of the step, so it can't go stale. The cache is only
ever a short cut: an entry that is damaged, gone or can't be written is computed again.
"""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.files import PARTIAL_SUFFIX, cache_folder, replacing
from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.base.progress import progress_bar, say
from visionkit.base.threads import chunks, map_in_threads
from visionkit.data.rows import Rows, as_bytes
from visionkit.errors import SettingsError, StorageError

DEFAULT_CAP_GB = 10.0
_SHARD_BYTES = 16 * 2**20
_SHARD_ROWS = 1024
_OURS = re.compile(rf"[0-9a-f]{{20}}|[0-9a-f]{{24}}\.npz|\..+\{PARTIAL_SUFFIX}")
# A run reads an unpacked archive's pictures where they lie, so it is spared for a day after it was opened.
_ARCHIVE_IN_USE = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class CachedStep:
    """Something computed for each picture."""

    title: str
    dtype: np.dtype[Any]
    identity: object
    """JSON data that changes whenever the result would. None keeps the results out of the cache."""
    compute: Callable[[list[int]], tuple[NDArray[Any], dict[int, str]]]
    """From positions to their rows, and the reason for each position that failed."""
    batch: int = 8
    threads: int | None = None


def cached_rows(
    step: CachedStep, keys: Sequence[str], processes: ProcessGroup = SINGLE_PROCESS
) -> tuple[Rows, dict[int, str]]:
    """A row for each key, and why any failed. The processes share what the cache lacks, and all get every row."""
    rows = Rows(len(keys), step.dtype)
    shelf = _Shelf(step, len(keys))
    lacking = shelf.read_into(rows, keys)
    missing = sorted(set().union(*processes.gather(lacking)))
    failures: dict[int, str] = {}
    shard_rows = min(_SHARD_ROWS, max(4 * step.batch, _SHARD_BYTES // step.dtype.itemsize))

    def keep(positions: list[int], batches: list[NDArray[Any]], reasons: dict[int, str]) -> None:
        if positions:
            values = np.concatenate([as_bytes(batch) for batch in batches])
            rows.put(positions, values)
            shelf.write(["" if at in reasons else keys[at] for at in positions], values)

    # A shard is stored while the next is computed.
    with progress_bar(step.title, len(missing)) as bar, ThreadPoolExecutor(1) as keeper:
        storing: list[Future[None]] = []
        for together in chunks(missing, shard_rows * processes.size):
            mine, done, failed = together[processes.share(len(together))], [], {}
            for batch, reasons in map_in_threads(step.compute, chunks(mine, step.batch), threads=step.threads):
                done.append(batch)
                failed.update(reasons)
                bar.update(len(batch) * processes.size)
            for each in storing:
                each.result()
            shares = processes.gather((mine, done, failed))
            storing = [keeper.submit(keep, *share) for share in shares]
            failures.update(pair for *_, reasons in shares for pair in reasons.items())
        for each in storing:
            each.result()
    if missing:
        trim_cache(cache_cap())
    return rows, failures


class _Shelf:
    """The entries of one step, in shards. A shard is a zip file, so it carries its own checksum."""

    def __init__(self, step: CachedStep, count: int) -> None:
        identity = json.dumps([step.identity, str(step.dtype)], sort_keys=True)
        self._folder = cache_folder() / "rows" / hashlib.sha256(identity.encode()).hexdigest()[:24]
        self._readable = step.identity is not None
        self._writable = self._readable and count * step.dtype.itemsize <= cache_cap()

    def read_into(self, rows: Rows, keys: Sequence[str]) -> list[int]:
        """Fill the rows that the shelf has, and return the positions of the others."""
        wanted = defaultdict(list)
        for position, key in enumerate(keys):
            wanted[key].append(position)
        for path in sorted(self._folder.glob("*.npz")) if self._readable else []:
            try:
                with path.open("rb") as file, np.load(file) as shard:
                    found = {key: row for row, key in enumerate(shard["keys"].tolist()) if key in wanted}
                    if not found:
                        continue
                    values = shard["rows"]
            except (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile):
                with suppress(OSError):
                    path.unlink()
                continue
            pairs = [(position, row) for key, row in found.items() for position in wanted.pop(key)]
            rows.put([position for position, _ in pairs], values[[row for _, row in pairs]])
            with suppress(OSError):
                os.utime(path)
        return [position for positions in wanted.values() for position in positions]

    def write(self, keys: list[str], values: NDArray[Any]) -> None:
        if not self._writable or not any(keys):
            return
        name = hashlib.sha256("".join(keys).encode()).hexdigest()[:24]
        try:
            with replacing(self._folder / f"{name}.npz", durable=False) as partial, partial.open("wb") as file:
                np.savez(file, keys=np.array(keys), rows=values)
        except StorageError as error:
            self._writable = False
            say(f"Going on without the cache. {error}")


def cache_cap() -> int:
    """The most bytes that the cache keeps: `VISIONKIT_CACHE_GB`, or 10 GB."""
    text = os.environ.get("VISIONKIT_CACHE_GB", str(DEFAULT_CAP_GB))
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise SettingsError(f"VISIONKIT_CACHE_GB must be a number of gigabytes, not {text!r}.") from None


def cache_size() -> int:
    return sum(size for _, size, _ in _entries())


def trim_cache(cap: int) -> None:
    """Delete the entries used longest ago, until at most `cap` bytes are left."""
    kept = 0
    for used, size, path in sorted(_entries(), reverse=True):
        kept += size
        if kept > cap and not (path.is_dir() and time.time() - used < _ARCHIVE_IN_USE):
            _delete(path)


def clear_cache() -> None:
    for *_, path in _entries():
        _delete(path)


def _delete(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():  # Renamed first, so that a half-deleted archive is never taken for a whole one.
            shutil.rmtree(path.rename(path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")))
        else:
            path.unlink()


def _entries() -> list[tuple[float, int, Path]]:
    """When each shard or unpacked archive was last used, and its size. Other files are not ours to touch."""
    entries = []
    for path in [*cache_folder().glob("rows/*/*"), *cache_folder().glob("archives/*")]:
        if _OURS.fullmatch(path.name):
            with suppress(OSError):
                files = [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]
                entries.append((path.stat().st_mtime, sum(each.stat().st_size for each in files), path))
    return entries
