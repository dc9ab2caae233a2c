"""The review page of `check`, where pictures are marked keep, drop or relabel."""

import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from visionkit.base.outputs import write_output
from visionkit.pages.render import page_kind, render

_MARK = "visionkit review page, format 1"
REVIEW_PAGE = page_kind("a page of `check --page`", _MARK)


@dataclass(frozen=True, kw_only=True)
class Tile:
    """One picture to decide on. `picture` is a data URI."""

    name: str
    labels: Sequence[str] | None
    caption: str | None
    detail: str
    picture: str | None
    suggested: Sequence[str] | None
    missing: Sequence[str]
    wrong: Sequence[str]
    probability: float | None


@dataclass(frozen=True, kw_only=True)
class Section:
    """The first of `total` findings: single `tiles`, or `groups` of them, each with its full size."""

    key: str
    title: str
    advice: str
    total: int
    tiles: Sequence[Tile] = ()
    groups: Sequence[tuple[Sequence[Tile], int]] = ()


def write_page(
    path: Path,
    *,
    origin: str,
    count: int,
    class_counts: Mapping[str, int],
    notes: Sequence[str],
    left_out: Sequence[tuple[str, str]],
    sections: Sequence[Section],
    examples: Mapping[str, Sequence[str]],
    multi_label: bool,
    earlier: Sequence[Mapping[str, object]],
    formats: Mapping[str, int],
    file_name: str,
    folder: str | None,
) -> None:
    """`earlier` are the decisions so far, whose file belongs in `folder` as `file_name`."""
    # Every page for one decisions file shares its marks, even after a browser has numbered that file.
    state = ascii([folder, re.sub(r" ?\(\d+\)", "", file_name)] if folder else [origin, count, class_counts])
    script_data = {
        "classes": list(class_counts),
        "examples": examples,
        "multiLabel": multi_label,
        "earlier": earlier,
        "written": time.time(),
        "formats": formats,
        "fileName": file_name,
        "storageKey": f"visionkit-{hashlib.sha256(state.encode()).hexdigest()}",
    }
    page = render(
        "check.html",
        mark=_MARK,
        origin=origin,
        count=count,
        class_counts=class_counts,
        notes=notes,
        left_out=left_out,
        sections=sections,
        multi_label=multi_label,
        file_name=file_name,
        folder=folder,
        script_data=script_data,
    )
    write_output(path, REVIEW_PAGE, page)
