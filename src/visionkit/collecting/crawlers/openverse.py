"""Openverse: openly licensed pictures, at most 240 a query."""

from collections.abc import Iterator
from typing import Any

from visionkit.collecting.crawlers.markup import plain_text
from visionkit.core.crawler import Candidate, Crawler, Search

# A token allows pages of 50, but those reach only 200 of the 240 results.
PAGE_SIZE = 20
LAST_PAGE = 12
LARGE_PIXELS = 4_000_000


def search_openverse(search: Search) -> Iterator[Candidate]:
    params: dict[str, str | int] = {"q": search.query, "page_size": PAGE_SIZE, "format": "json"}
    if search.licences:
        params["license"] = ",".join(search.licences)
    for page in range(1, LAST_PAGE + 1):
        answer = search.get(params | {"page": page})
        yield from (_candidate(result) for result in answer["results"] if result.get("url"))
        # A short page is not the end: dead links are taken out after paging.
        if not answer["results"] or page >= answer["page_count"]:
            return


def _candidate(result: dict[str, Any]) -> Candidate:
    code = result.get("license") or ""
    parts = ["cc" if code.startswith("by") else "", code, result.get("license_version")]
    return Candidate(
        url=_address(result),
        page=result.get("foreign_landing_url") or "",
        title=plain_text(result.get("title")),
        author=plain_text(result.get("creator")),
        licence="-".join(filter(None, parts)),
        licence_url=result.get("license_url") or "",
    )


def _address(result: dict[str, Any]) -> str:
    """The original, unless it is large, a drawing or Wikimedia's, which refuses them. Thumbnails are rationed."""
    original: str = result["url"]
    pixels = (result.get("width") or 0) * (result.get("height") or 0)
    is_drawing = result.get("filetype") == "svg" or original.lower().endswith(".svg")
    if (
        pixels > LARGE_PIXELS
        or is_drawing
        or "//upload.wikimedia.org/" in original
        or result.get("source") == "wikimedia"
    ):
        return result.get("thumbnail") or original
    return original


OPENVERSE = Crawler(
    name="openverse",
    search=search_openverse,
    endpoint="https://api.openverse.org/v1/images/",
    description="Openly licensed pictures. Uses the Openverse API; not endorsed or certified by Openverse",
    pause=3.1,  # 20 requests a minute
)
