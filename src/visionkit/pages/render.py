"""Fill a template, so that users' text stays text and pictures travel inside the page."""

import base64
import io
import os
import re
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from visionkit.base.outputs import OutputKind
from visionkit.base.text import counted, printable
from visionkit.shapes import size_within

THUMBNAIL_SIDE = 224
_LONG_PREFIX = 6
_BRAND = b'<p class="brand">visionkit</p>'


def render(template: str, /, **values: object) -> str:
    """Fill a file of `templates/`, with the filters that `_environment` adds."""
    return _environment().get_template(template).render(values)


def page_kind(name: str, mark: str) -> OutputKind:
    """The pages that hold `mark`."""

    def recognises(content: bytes) -> bool:
        return content.startswith(b"<!doctype html>") and _BRAND in content and mark.encode() in content

    return OutputKind(name, (".html", ".htm"), recognises)


def shrunk(image: Image.Image, side: int = THUMBNAIL_SIDE) -> Image.Image:
    """An RGB copy with no side over `side`, and none of the original's metadata."""
    # Pillow's own thumbnail can round a thin strip down to nothing.
    height, width = size_within((image.height, image.width), long_side=side)
    small = image.convert("RGB").resize((width, height), reducing_gap=2)
    small.info = {}
    return small


def thumbnail(image: Image.Image, side: int = THUMBNAIL_SIDE) -> str:
    """A small JPEG of the picture, as a data URI."""
    encoded = io.BytesIO()
    shrunk(image, side).save(encoded, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def brief_names(names: Sequence[str]) -> dict[str, str]:
    """Each name without the opening words that all share, where those are long."""
    shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix(list(names)))  # noqa: RUF071 (they are not paths)
    cut = len(shared) >= _LONG_PREFIX and shared not in names
    return {name: "…" + name.removeprefix(shared) if cut else name for name in names}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("visionkit.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=lambda share: "–" if share is None else f"{share:.1%}",
        figure=lambda value: "–" if value is None else f"{value:.3f}",
        thousands="{:,}".format,
        counted=counted,
        thumbnail=thumbnail,
        brief_names=brief_names,
    )
    return environment


def _spelled_out(value: object) -> object:
    # Escaping leaves in the control characters that reverse the text around a name.
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
