"""What the names of files and folders say."""

import os
import re
import unicodedata
from collections.abc import Iterable

from natsort import natsorted, ns

# The last few can't be decoded. They are listed so that they are reported, not passed over in silence.
_SUFFIXES = (
    "jpg|jpeg|jpe|jfif|pjpeg|mpo|png|apng|webp|bmp|dib|gif|tif|tiff|heic|heif|hif|avif|ppm|pgm|pbm|pnm|jp2|j2k|psd"
    "|jxl|svg|dcm|cr3"
)
PICTURE_SUFFIX = rf"\.(?i:{_SUFFIXES})"
_PICTURE_ENDINGS = frozenset(_SUFFIXES.split("|"))
_RAW_BYTES = re.compile("[\udc80-\udcff]+")  # How Python hands over UTF-8 names in an ASCII locale.
_JUNK = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}
_SPLIT = re.compile(
    r"(?:(?:seg|images?|imgs?|data|labels?)[ _-]?)?"
    r"(?:(?P<train>train|training|训练)|(?P<val>val|valid|validation|validate|dev|验证)|(?P<test>test|testing|测试))"
    r"(?:[ _-]?(?:set|data|images?|imgs?|labels?|list|split|集|\d+))?"
)


def has_picture_suffix(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    return bool(dot) and ending.lower() in _PICTURE_ENDINGS


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if has_picture_suffix(name) else name


def is_junk(name: str) -> bool:
    """Whether a file or folder is something that a system or an editor left behind."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def split_named(name: str) -> str | None:
    """`"train"`, `"val"` or `"test"` for names such as `Train Images`, `valid` or `test_set`."""
    found = _SPLIT.fullmatch(name.lower())
    return found.lastgroup if found else None


def composed(name: str) -> str:
    """One spelling of accents: macOS stores them apart from their letters."""
    name = _RAW_BYTES.sub(lambda raw: os.fsencode(raw[0]).decode(errors="surrogateescape"), name)
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, letter width or how accents are composed."""
    return unicodedata.normalize("NFKC", name if name.isascii() else composed(name)).casefold()


def natural_order(names: Iterable[str]) -> list[str]:
    """`2` before `10`, and the same on every system."""
    return natsorted(sorted(names), alg=ns.IGNORECASE)
