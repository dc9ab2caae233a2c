"""What a label format plugin is given, and what it returns."""

import codecs
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from visionkit.errors import DataError, SettingsError

MAX_LABEL_FILE_BYTES = 128_000_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One picture as a label format lists it. The format does not look for the file: visionkit does.

    Attributes:
        name: The picture's path or id, as written. It may lack its suffix, or be relative to a folder
            beside the label file.
        label: The class name, as text; None for a picture without a label.
        labels: In place of `label`, the picture's tags. `()` says that it has none. This makes the data multi-label.
        row: The line of the label file, from 1, for messages.
        group: Pictures of one group stay in one split.
        split: `"train"`, `"val"` or `"test"`, if the source says.
    """

    name: str
    label: str | None = None
    labels: tuple[str, ...] | None = None
    row: int | None = None
    group: str | None = None
    split: str | None = None


@dataclass(frozen=True, kw_only=True)
class LabelSource:
    """A file or folder to read labels from, with the options that the user gave to `open_dataset`.

    Attributes:
        path: The file or folder. A zip archive has been unpacked already.
        images: The folder that holds the pictures.
        encoding: The encoding of a text file. `text()` applies it.
        picture_column: The column that names the pictures.
        label_column: The column that holds the labels.
        tag_separator: What stands between the tags in a label; `""` for no tags. visionkit splits `Entry.label` at it.
        group: The column that holds the groups.
        sheet: The sheet of a workbook.
        pattern: A regular expression that takes the label from a file name.
        characters: How many characters a display shows.
        labels_needed: False when the pictures are only listed for prediction.
    """

    path: Path
    images: Path | None = None
    encoding: str | None = None
    picture_column: str | None = None
    label_column: str | None = None
    tag_separator: str | None = None
    group: str | None = None
    sheet: str | None = None
    pattern: str | None = None
    characters: int | None = None
    labels_needed: bool = True

    def text(self) -> str:
        """The file's text, with every line ending in `\\n`.

        A byte-order mark decides the encoding, then `encoding`; otherwise it is UTF-8.

        Raises:
            DataError: The file is too large, can't be read, or is not in that encoding.
        """
        encoding = self.encoding or "utf-8"
        try:
            if (size := self.path.stat().st_size) > MAX_LABEL_FILE_BYTES:
                raise DataError(
                    f"{self.path} has {size:,} bytes, and the limit for a label file is "
                    f"{MAX_LABEL_FILE_BYTES:,}. Keep only the picture and label columns."
                )
            with self.path.open("rb") as file:
                mark = file.read(3)
            if mark.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                encoding = "utf-8" if mark == codecs.BOM_UTF8 else "utf-16"
            text = self.path.read_text(encoding)
            if "\0" in text:
                raise UnicodeError
        except OSError as error:
            raise DataError(f"Can't read {self.path}: {error.strerror}.") from error
        except LookupError as error:
            raise SettingsError(f"There is no text encoding named {encoding!r}. Try gbk or cp1252.") from error
        except UnicodeError as error:
            raise DataError(
                f"{self.path} is not text in the {encoding} encoding. Name its encoding with encoding= "
                "(--encoding): gbk for Chinese Windows, shift_jis for Japanese, cp1252 for Western European."
            ) from error
        return text.replace("\ufeff", "")


@dataclass(frozen=True, kw_only=True)
class LabelFormat:
    """A way to read labels.

    A plugin's format is used when `format=` names it, or when no built-in format can read the source
    and this one alone recognises it.

    Attributes:
        name: The name that users give as `format=`.
        recognises: Says quickly whether a source is in this format. It is asked about any file or folder.
        read: Lists the pictures, in the source's order. Raises `DataError` for a source that it can't read.
        description: One line for `visionkit plugins`.
    """

    name: str
    recognises: Callable[[LabelSource], bool]
    read: Callable[[LabelSource], Iterable[Entry]]
    description: str = ""
