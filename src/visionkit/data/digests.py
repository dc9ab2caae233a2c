"""A file's content as a short key. A process hashes each file once, for as long as it stays unchanged."""

import hashlib
import time
from pathlib import Path
from typing import NamedTuple

# A second change within one tick of a file system's clock leaves the same times, so a newer file is not remembered.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int
    inode: int


_known: dict[Path, tuple[Stamp, str]] = {}


def stamp_of(path: Path | None) -> Stamp | None:
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def file_digest(path: Path) -> str:
    now, stamp = time.time_ns(), stamp_of(path)
    if (known := _known.get(path)) and known[0] == stamp:
        return known[1]
    with path.open("rb", buffering=0) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if stamp and now - max(stamp.modified, stamp.changed) > (_TICK_NS if stamp.modified % 10**9 else _COARSE_TICK_NS):
        _known[path] = stamp, digest
    return digest
