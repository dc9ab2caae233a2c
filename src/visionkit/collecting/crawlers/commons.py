"""Wikimedia Commons: a search, or the files of a category."""

from collections.abc import Iterator
from typing import Any

from visionkit.collecting.crawlers.markup import plain_text
from visionkit.core.crawler import Candidate, Crawler, Search
from visionkit.errors import CollectError

PAGE_SIZE = 50  # the most thumbnails that one request makes
REQUEST: dict[str, str | int] = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "maxlag": 5,
    "prop": "imageinfo",
    "iiprop": "url|size|mime|extmetadata",
    "iiurlwidth": 500,  # one of the standard widths
    "iiextmetadatafilter": "License|LicenseShortName|LicenseUrl|Artist|Credit",
}


def search_commons(search: Search) -> Iterator[Candidate]:
    request = REQUEST | _generator(search.query)
    position: dict[str, str | int] = {}
    while True:
        answer = search.get(request | position, busy=lambda answer: _error_code(answer) == "maxlag")
        if _error_code(answer) == "cirrussearch-offset-too-large":
            return
        if "error" in answer:
            raise CollectError(f"The service refused: {answer['error'].get('info')} ({_error_code(answer)}).")
        pages = answer.get("query", {}).get("pages", [])
        for page in sorted(pages, key=lambda page: page.get("index", 0)):
            for info in page.get("imageinfo", [])[:1]:
                if info.get("thumburl") and info.get("mime", "image/").startswith("image/"):
                    yield _candidate(page["title"], info)
        if answer.get("continue", position) == position:
            return
        position = answer["continue"]


def _generator(query: str) -> dict[str, str | int]:
    if query.lower().startswith("category:"):
        return {"generator": "categorymembers", "gcmtitle": query, "gcmtype": "file", "gcmlimit": PAGE_SIZE}
    words = f"{query} filetype:bitmap"
    return {"generator": "search", "gsrsearch": words, "gsrnamespace": 6, "gsrlimit": PAGE_SIZE}


def _error_code(answer: dict[str, Any]) -> object:
    return answer.get("error", {}).get("code")


def _candidate(title: str, info: dict[str, Any]) -> Candidate:
    facts = {name: plain_text(fact.get("value")) for name, fact in (info.get("extmetadata") or {}).items()}
    return Candidate(
        url=info["thumburl"],
        page=info.get("descriptionurl", ""),
        title=title.removeprefix("File:"),
        author=facts.get("Artist") or facts.get("Credit", ""),
        licence=facts.get("License") or facts.get("LicenseShortName", ""),
        licence_url=facts.get("LicenseUrl", ""),
    )


COMMONS = Crawler(
    name="commons",
    search=search_commons,
    endpoint="https://commons.wikimedia.org/w/api.php",
    description="Wikimedia Commons, by keyword or Category:Name; needs your contact",
    pause=0.35,  # 200 requests a minute
    connections=2,
    needs_contact=True,
)
