"""The one atomic writer, and where the cache lives."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from visionkit.errors import StorageError

StrPath = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
_RENAME_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def cache_folder() -> Path:
    """`VISIONKIT_CACHE`, or else the platform's cache folder. It may not exist yet."""
    return Path(os.environ.get("VISIONKIT_CACHE") or platformdirs.user_cache_dir("visionkit", False))


def rename(source: StrPath, target: StrPath) -> None:
    """`os.replace`, tried for two seconds: on Windows a virus scanner or indexer holds new files for a moment."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            Path(source).replace(target)
            return
        time.sleep(pause)
    Path(source).replace(target)


@contextmanager
def replacing(path: StrPath, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block succeeds.

    `durable=False` skips the wait for the disk, for files that can be made again.
    """
    target = Path(path)
    partial = target.parent / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        rename(partial, target)
    except OSError as error:
        raise StorageError(f"Can't write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_file(path: StrPath, content: bytes | str, *, durable: bool = True) -> Path:
    """Write all of `content` (text as UTF-8), or leave the file as it was."""
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    return Path(path)
