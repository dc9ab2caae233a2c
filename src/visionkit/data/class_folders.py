"""A class's name as a folder's name."""

import re
import unicodedata

from visionkit.data.names import is_junk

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
