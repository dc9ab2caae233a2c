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
_SPLIT_WORD = (
    r"(?:(?P<train>train(?:ing)?(?:[ _+-]?val(?:id(?:ation)?)?)?|trn|entrenamiento|treino|训练|訓練|学習)"
    r"|(?P<val>val|valid|validation|validat(?:e|ing)|dev|development|eval|evaluation|validaci[oó]n|验证|驗證|検証)"
    r"|(?P<test>tests?|testing|tst|h[oe]ld[ _-]?out|prueba|teste|测试|測試|テスト))"
)
_FILLER = r"(?:data[ _-]?)?sets?|data|images?|imgs?|pictures?|photos?|files?|labels?|list|split|folder|dir|集"
_SPLIT = re.compile(rf"(?:(?:seg|{_FILLER})[ _-]?)?{_SPLIT_WORD}(?:[ _-]?(?:{_FILLER}|\d))*")
_SPLIT_INSIDE = re.compile(rf"(?<![a-z]){_SPLIT_WORD}(?:{_FILLER})?(?![a-z])")
_NEGATED = re.compile(r"(?<![a-z])(not?|non)(?![a-z])")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_HOLDER = re.compile(r"(all|raw|jpeg)?[ _-]?(images?|imgs?|pictures|pics|photos|files|data(set)?)|all|图片|画像")
_NO_CLASS = re.compile(r"(un(label+ed|sorted|classified)|to[ _-]?(label|sort))([ _-]?(images|data))?|jpegimages|未标注")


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
    found = _SPLIT.fullmatch(folded(name).strip())
    return found.lastgroup if found else None


def split_mentioned(name: str) -> str | None:
    """The split in a longer name, such as `train_aug` or `PublicTest`. But `test_tube` has one too."""
    words = _CAMEL_HUMP.sub(" ", name).lower()
    splits = {found.lastgroup for found in _SPLIT_INSIDE.finditer(words)}
    if splits == {"val", "test"}:
        return "test"
    return split_named(name) or (splits.pop() if len(splits) == 1 and not _NEGATED.search(words) else None)


def without_split(name: str) -> str:
    """`cats` for `cats_train`."""
    return re.sub(_SPLIT_INSIDE.pattern, "", _CAMEL_HUMP.sub(" ", name), flags=re.IGNORECASE).strip(" ._-")


def holds_pictures(folder: str) -> bool:
    """Whether a folder's name says only that there are pictures in it, as `images` does."""
    return bool(_HOLDER.fullmatch(folder.lower()))


def is_no_class(folder: str) -> bool:
    """Whether a folder's name says that its pictures have no label."""
    return bool(_NO_CLASS.fullmatch(folder.lower()))


def composed(name: str) -> str:
    """One spelling of accents: macOS stores them apart from their letters."""
    name = _RAW_BYTES.sub(lambda raw: os.fsencode(raw[0]).decode(errors="surrogateescape"), name)
    return unicodedata.normalize("NFC", name)


def on_disk(name: str) -> str:
    """A name that the system can store: as UTF-8 bytes, where the locale has no such characters."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(name.encode(errors="surrogateescape"))
    return name


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, letter width or how accents are composed."""
    return unicodedata.normalize("NFKC", name if name.isascii() else composed(name)).casefold()


def natural_order(names: Iterable[str]) -> list[str]:
    """`2` before `10`, and the same on every system."""
    return natsorted(sorted(names), alg=ns.IGNORECASE)
