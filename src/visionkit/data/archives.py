"""A zip archive is unpacked once into the cache, and then read as a folder."""

import hashlib
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from visionkit.base.files import PARTIAL_SUFFIX, cache_folder, rename
from visionkit.base.progress import progress_bar
from visionkit.data.names import is_junk
from visionkit.data.walk import children, is_folder
from visionkit.errors import DataError, SettingsError, StorageError

MAX_MEMBERS = 500_000
MAX_UNPACKED_BYTES = 50_000_000_000
MAX_EXPANSION = 200
_SMALL_BYTES = 100_000_000  # Below this, any expansion is harmless.
_MAX_READ_BYTES = 128_000_000
_UNFINISHED = ".unfinished"
_MEMBER_MARK = b"PK\x01\x02"

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class LimitedArchive(io.FileIO):
    """Refuses a huge table of contents, which zipfile reads in one piece, before it is parsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        size = -1 if size is None else size
        if size <= _MAX_READ_BYTES:
            piece = super().read(size)
            if not piece.startswith(_MEMBER_MARK) or piece.count(_MEMBER_MARK) <= MAX_MEMBERS:
                return piece
        raise DataError(f"{self.name} lists more than the limit of {MAX_MEMBERS:,} files. Unpack it yourself.")


def unpacked(path: Path, encoding: str | None) -> Path:
    """The folder that holds the archive's content, inside its wrapping folder if it has one."""
    try:
        with LimitedArchive(path) as file, zipfile.ZipFile(file, metadata_encoding=_name_encoding(encoding)) as archive:
            members = [member for member in archive.infolist() if _is_wanted(member)]
            contents = ascii([(member.filename, member.CRC, member.file_size) for member in members])
            folder = cache_folder() / "archives" / hashlib.sha256(contents.encode()).hexdigest()[:20]
            if not _is_whole(folder):
                _unpack(path, archive, members, folder)
            with suppress(OSError):
                os.utime(folder)  # The cache drops what was used longest ago.
    except UnicodeDecodeError as error:
        raise DataError(
            f"The names in {path} are not in the {encoding or 'utf-8'} encoding. Name theirs with encoding= "
            "(--encoding): gbk for Chinese Windows, shift_jis for Japanese, cp850 for Western European."
        ) from error
    except (OSError, *ZIP_ERRORS) as error:
        raise DataError(f"Can't read {path} as a zip archive: {error}.") from error
    inside = [entry for entry in children(folder) if not entry.name.lower().startswith(("readme", "licen"))]
    return folder / inside[0].name if len(inside) == 1 and is_folder(inside[0]) else folder


def _name_encoding(encoding: str | None) -> str:
    try:
        # UTF-16 can be meant only for a label file inside.
        return encoding if encoding and "a".encode(encoding) == b"a" else "utf-8"
    except LookupError as error:
        raise SettingsError(f"There is no text encoding named {encoding!r}. Try gbk or cp850.") from error


def _parts(member: zipfile.ZipInfo) -> list[str]:
    return [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".")]


def _is_wanted(member: zipfile.ZipInfo) -> bool:
    """A file that is not junk. `..` counts as junk, like every name that starts with a dot."""
    parts = _parts(member)
    return bool(parts) and not member.filename.endswith(("/", "\\")) and not any(map(is_junk, parts))


def _unpack(path: Path, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path) -> None:
    size = sum(member.file_size for member in members)
    limit = min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_EXPANSION * path.stat().st_size))
    if size > limit:
        raise DataError(
            f"{path} would unpack to {size:,} bytes, and its limit is {limit:,}. "
            "If you trust it, unpack it yourself and open the folder."
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if size > shutil.disk_usage(folder.parent).free:
            raise OSError(f"it needs {size:,} bytes, and the disk has less")
        with (
            tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", folder.parent, ignore_cleanup_errors=True) as partial,
            progress_bar(f"Unpacking {path.name}", len(members), "files") as bar,
        ):
            content = Path(partial, "content")
            content.mkdir()
            for member in members:
                member.filename = "/".join(_parts(member))
                archive.extract(member, content)
                bar.update()
            _move_into_place(content, folder)
    except OSError as error:
        raise StorageError(
            f"Can't unpack {path} into {folder.parent}: {error.strerror or error}. "
            "Unpack it yourself, or set VISIONKIT_CACHE to another place."
        ) from error


def _move_into_place(content: Path, folder: Path) -> None:
    try:
        rename(content, folder)
    except OSError:
        if _is_whole(folder):
            return  # Another process finished first.
        # A virus scanner can hold a large folder for minutes, and still lets it be copied.
        (folder / _UNFINISHED).mkdir(parents=True, exist_ok=True)
        shutil.copytree(content, folder, dirs_exist_ok=True)
        (folder / _UNFINISHED).rmdir()


def _is_whole(folder: Path) -> bool:
    return folder.is_dir() and not (folder / _UNFINISHED).exists()
