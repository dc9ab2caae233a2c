"""The review page of `check`, where pictures are marked keep, drop or relabel."""

import hashlib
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
    label: str | None
    detail: str
    picture: str | None
    suggested: str | None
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
    earlier: Mapping[str, object],
    file_name: str,
    folder: str | None,
) -> None:
    """`earlier` is the content of the decisions file so far, which belongs in `folder` as `file_name`."""
    # Unsaved marks outlive a reload or another check, until the decisions file changes.
    state = ascii([origin, folder or [count, class_counts], earlier])
    script_data = {
        "classes": list(class_counts),
        "earlier": earlier,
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
        file_name=file_name,
        folder=folder,
        script_data=script_data,
    )
    write_output(path, REVIEW_PAGE, page)
