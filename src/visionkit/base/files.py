"""The one atomic writer, and where the cache lives."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from visionkit.errors import StorageError

StrPath = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    """`VISIONKIT_CACHE`, or else the platform's cache folder. It may not exist yet."""
    return Path(os.environ.get("VISIONKIT_CACHE") or platformdirs.user_cache_dir("visionkit", False))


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
        partial.replace(target)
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
