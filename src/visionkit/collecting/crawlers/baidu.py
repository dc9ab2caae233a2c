"""Baidu Images. It has no official API and gives no licences, and it may refuse."""

import json
import re
from collections.abc import Iterator
from typing import Any

from visionkit.collecting.crawlers.markup import plain_text
from visionkit.core.crawler import Candidate, Crawler, Search
from visionkit.errors import CollectError, SettingsError

PAGE_SIZE = 30
MOST_RESULTS = 3000  # no query is known to reach this far
_ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_SIGNS = {"_z2C$q": ":", "_z&e3B": ".", "AzdH3F": "/"}
_LETTERS = str.maketrans("0123456789abcdefghijklmnopqrstuvw", "7dgjmoru140852vsnkheb963wtqplifca")


def search_baidu(search: Search) -> Iterator[Candidate]:
    if search.licences:
        raise SettingsError("Baidu gives no licences. Leave out the licence filter, or use another crawler.")
    seen: set[str] = set()
    for offset in range(0, MOST_RESULTS, PAGE_SIZE):
        params: dict[str, str | int] = {"tn": "resultjson_com", "word": search.query}
        answer = search.get(params | {"pn": offset, "rn": PAGE_SIZE}, parse=parse_loosely)
        found = [_candidate(item) for item in _items(answer)]
        new = [each for each in found if each.url and each.url not in seen]
        if not new:  # nothing marks the end: results run out, or repeat
            return
        seen.update(each.url for each in new)
        yield from new


def parse_loosely(text: str) -> Any:
    """Read JSON that has raw control characters, or backslashes that escape nothing."""
    return json.loads(_ESCAPE.sub(lambda found: found[1] or "", text), strict=False)


def unscramble(address: str) -> str:
    if address.startswith("http"):
        return address
    for code, sign in _SIGNS.items():
        address = address.replace(code, sign)
    return address.translate(_LETTERS)


def _items(answer: dict[str, Any]) -> list[dict[str, Any]]:
    """The results of the classic shape or the newer one, with keys in lower case."""
    data = answer.get("data")
    if answer.get("antiFlag") or data is None:
        raise CollectError(f"The service refused: {answer.get('message') or 'its answer holds no data'}.")
    items = data["images"] if data and isinstance(data, dict) else data
    return [{key.lower(): value for key, value in item.items()} for item in items or [] if item]


def _candidate(item: dict[str, Any]) -> Candidate:
    return Candidate(
        # Originals are on other people's hosts, and often gone.
        url=item.get("thumburl") or item.get("middleurl") or unscramble(item.get("objurl") or ""),
        page=unscramble(item.get("fromurl") or ""),
        title=plain_text(item.get("frompagetitleenc") or item.get("frompagetitle") or item.get("titleshow")),
    )


BAIDU = Crawler(
    name="baidu",
    search=search_baidu,
    endpoint="https://image.baidu.com/search/acjson",
    description="Baidu Images; unofficial, gives no licences, and may refuse",
    connections=4,
)
