"""A row of arrays for each picture: in memory when small, memory-mapped from a temporary file when large."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.files import cache_folder
from visionkit.errors import StorageError

MEMORY_BUDGET = 320 * 2**20
_MAPPED_AT_ONCE = 32 * 2**20

Indices = Sequence[int] | NDArray[np.integer[Any]]


class Rows:
    """Rows of one structured `dtype`. They belong to this run, so clearing the cache can't disturb them."""

    def __init__(self, count: int, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self._memory: NDArray[Any] | None = None
        if count * dtype.itemsize <= MEMORY_BUDGET:
            self._memory = np.zeros(count, dtype)
            return
        if count * dtype.itemsize > free_space():
            raise _no_room(f"{count * dtype.itemsize / 1e9:.1f} GB are needed")
        # The system deletes this file however the process ends.
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=_scratch_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, indices: Indices, rows: NDArray[np.uint8]) -> None:
        """Store rows that are given `as_bytes`."""
        if self._memory is not None:
            as_bytes(self._memory)[indices] = rows
            return
        try:
            for index, row in zip(indices, rows, strict=True):
                self._file.seek(int(index) * self.dtype.itemsize)
                self._file.write(row.data)
            self._file.flush()
        except OSError as error:
            raise _no_room(str(error.strerror)) from error

    def take(self, field: str, indices: Indices) -> NDArray[Any]:
        """One field of some rows, as a new array."""
        wanted = np.asarray(indices, dtype=np.intp)
        if self._memory is not None:
            taken: NDArray[Any] = self._memory[field][wanted]
            return taken
        taken = np.empty(len(wanted), self.dtype[field])
        # Each window is unmapped after use, so neither memory nor address space grows with the file.
        window = max(1, _MAPPED_AT_ONCE // self.dtype.itemsize)
        for number in np.unique(wanted // window):
            inside = np.flatnonzero(wanted // window == number)
            first, last = int(wanted[inside].min()), int(wanted[inside].max())
            mapped = np.memmap(self._file, self.dtype, "r", first * self.dtype.itemsize, last - first + 1)
            taken[inside] = mapped[field][wanted[inside] - first]
        return taken


def as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """A view with a row of bytes for each row. NumPy copies those far faster than structured ones."""
    return rows.view(np.uint8).reshape(len(rows), rows.dtype.itemsize)


def free_space() -> int:
    """Bytes free where large rows are kept."""
    return shutil.disk_usage(_scratch_folder()).free


def _scratch_folder() -> Path:
    # The cache's disk comes first, because a temporary folder is often held in memory.
    for folder in (cache_folder(), cache_folder().parent):
        if folder.is_dir() and os.access(folder, os.W_OK):
            return folder
    return Path(tempfile.gettempdir())


def _no_room(cause: str) -> StorageError:
    return StorageError(
        f"There is no room for the shrunk pictures in {_scratch_folder()}: {cause}. "
        "Free some space, run `visionkit cache --clear`, or set VISIONKIT_CACHE to a folder on a larger disk."
    )
