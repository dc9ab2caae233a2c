"""The one guard for every output: only visionkit's own, unchanged output of the same kind is ever replaced.

Call `require_free` before the slow work, and `write_output` after it.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from visionkit.base.files import StrPath, cache_folder, write_file
from visionkit.errors import StorageError


@dataclass(frozen=True)
class OutputKind:
    """One purpose of a file.

    Attributes:
        name: For messages, such as "a table of predictions".
        suffixes: Those that suit its format, the usual one first.
        recognises: Whether content can only be ours. It is asked about files that have no receipt.
    """

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool] = lambda content: False


def require_free(path: StrPath, kind: OutputKind, inputs: Iterable[StrPath] = ()) -> None:
    """Raise a StorageError unless an output of this kind can be written at `path` with nothing lost."""
    if any(is_same_file(path, each) for each in inputs):
        raise StorageError(f"{path} is one of the inputs. Choose another name.")
    if (os.path.lexists(path) or os.path.lexists(real_path(path))) and not is_replaceable(path, kind):
        raise StorageError(
            f"{path} exists, and is not {kind.name} as visionkit wrote it. Choose another name, or move it away."
        )
    if (suffix := Path(path).suffix) and suffix.lower() not in kind.suffixes:
        raise StorageError(f"{path} would be {kind.name}, not a {suffix} file. End its name in {kind.suffixes[0]}.")
    require_writable(real_path(path).parent)


def write_output(path: StrPath, kind: OutputKind, content: bytes | str, inputs: Iterable[StrPath] = ()) -> Path:
    """Write a file that `require_free` allows, and keep a receipt by which to know it again."""
    require_free(path, kind, inputs)
    encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with suppress(OSError, StorageError):  # The cache may be read-only or full.
        # The receipt covers the old content too, so it holds if the write fails, or another process looks meanwhile.
        old = _receipt(kind, Path(path).read_bytes()) if Path(path).exists() else b""
        write_file(_receipt_path(path), old + _receipt(kind, encoded), durable=False)
    write_file(real_path(path), encoded)
    return Path(path)


def is_replaceable(path: StrPath, kind: OutputKind) -> bool:
    """Whether `path` is an empty file, or an earlier output of this kind that nobody has changed."""
    try:
        if not Path(path).is_file():
            return False
        content = Path(path).read_bytes()
    except OSError:
        return False
    if not content:
        return True
    try:
        return _receipt(kind, content) in _receipt_path(path).read_bytes()
    except OSError:
        return kind.recognises(content)


def require_writable(folder: StrPath) -> None:
    """Raise a StorageError unless files can be made in `folder`, which need not exist yet."""
    real = real_path(folder)
    nearest = next((each for each in (real, *real.parents) if os.path.lexists(each)), real)
    if not nearest.is_dir():
        raise StorageError(f"{nearest} is a file, where a folder is needed. Choose another name.")
    if not os.access(nearest, os.W_OK):
        raise StorageError(f"{nearest} is read-only. Choose another folder.")


def require_distinct(paths: Iterable[StrPath]) -> None:
    """Raise a StorageError if one output would be another, or its folder, on any system."""
    taken: list[Path] = []
    for path in paths:
        folded = Path(str(real_path(path)).casefold())
        if any(each.is_relative_to(folded) for each in taken):
            raise StorageError(f"Two outputs would both be {path}. Give each a name of its own.")
        taken.append(folded)


def is_inside(path: StrPath, folder: StrPath) -> bool:
    """Whether `path`, which need not exist, is `folder` or lies in it."""
    real = real_path(path)
    return any(is_same_file(each, folder) for each in (real, *real.parents))


def is_same_file(one: StrPath, other: StrPath) -> bool:
    """Asks the file system, which sees through links, hard links and letter case."""
    try:
        return Path(one).samefile(other)
    except (OSError, ValueError):
        return False


def real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def _receipt_path(path: StrPath) -> Path:
    return cache_folder() / "receipts" / hashlib.sha256(os.fsencode(os.path.normcase(real_path(path)))).hexdigest()


def _receipt(kind: OutputKind, content: bytes) -> bytes:
    return f"{kind.name}: {hashlib.sha256(content).hexdigest()}\n".encode()
