"""A class's name as a folder's name."""

import re
import unicodedata
from collections.abc import Iterable

from visionkit.data.names import folded, is_junk

_FORBIDDEN = re.compile('[\x00-\x1f\x7f<>:"/\\\\|?*\ud800-\udfff]')
# Windows' devices, whatever their suffix, and a collection's own file.
_RESERVED = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?|manifest\.jsonl", re.IGNORECASE)
_LONGEST = 60  # characters of up to four bytes, in a name of 255


def folder_name(class_name: str) -> str:
    """The name itself if it can be a visible folder anywhere, or else a near one."""
    name = _FORBIDDEN.sub("_", unicodedata.normalize("NFC", class_name)).strip()[:_LONGEST].rstrip(". ")
    if name and not is_junk(name) and not _RESERVED.fullmatch(name):
        return name
    return f"_{name}"[:_LONGEST].rstrip(". ")


def folder_names(classes: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A folder for each class, different even where letter case is ignored. A class that needs no change goes first."""
    taken, folders = set(map(folded, reserved)), {}
    for name in sorted(classes, key=lambda name: (folder_name(name) != name, name)):
        folder, number = folder_name(name), 1
        while folded(folder) in taken:
            number += 1
            folder = f"{folder_name(name)} ({number})"
        taken.add(folded(folder))
        folders[name] = folder
    return folders
