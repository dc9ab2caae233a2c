"""Services spell one licence in many ways; the filter knows one."""

import re
from collections.abc import Iterable

from visionkit.errors import SettingsError

LICENCES = ("cc0", "pdm", "by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
_OTHER_NAMES = {"pd": "pdm", "public-domain": "pdm", "zero": "cc0", "0": "cc0"}


def licence_code(name: str) -> str:
    """`by-sa` for `CC BY-SA 4.0` or `cc-by-sa-3.0-de`: the name without its version and country."""
    words = "-".join(name.lower().split()).removeprefix("cc-")
    code = re.sub(r"-\d.*", "", words)
    return _OTHER_NAMES.get(code, code)


def wanted_licences(names: str | Iterable[str]) -> tuple[str, ...]:
    """The codes of some names, each of which may be a list with commas."""
    listed = names if isinstance(names, str) else ",".join(names)
    codes = {licence_code(name): name for name in listed.split(",") if name.strip()}
    for code, name in codes.items():
        if code not in LICENCES:
            raise SettingsError(f"There is no licence named {name!r}. Choose from {', '.join(LICENCES)}.")
    return tuple(codes)
