"""Runs a crawler, so that whatever goes wrong in it becomes a clear error."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from visionkit.collecting.web import Web
from visionkit.core.crawler import Candidate, Crawler
from visionkit.errors import CollectError, VisionkitError


@dataclass(frozen=True, kw_only=True)
class WebSearch:
    """The `Search` that crawlers are given."""

    web: Web
    query: str
    licences: tuple[str, ...] = ()
    encoding: str | None = None

    def get(
        self,
        params: Mapping[str, str | int],
        *,
        path: str = "",
        parse: Callable[[str], Any] = json.loads,
        busy: Callable[[Any], bool] | None = None,
    ) -> Any:
        return self.web.ask(params, parse, busy, path)


Found = tuple[str, Candidate]
"""A query, and a candidate that it found."""


def candidates(crawler: Crawler, search: WebSearch) -> Iterator[Found]:
    try:
        for candidate in crawler.search(search):
            if not isinstance(candidate, Candidate):
                raise TypeError(f"it must yield Candidate records, not {candidate!r}")
            yield search.query, candidate
    except VisionkitError:
        raise
    except Exception as error:
        raise CollectError(
            f"The crawler failed on {search.query!r} ({type(error).__name__}: {error}). "
            "The service may have refused, or changed its answers."
        ) from error


def in_turn(searches: Iterable[Iterable[Found]]) -> Iterator[Found]:
    """One from each search in turn, so that every query of a class has its share."""
    waiting = [iter(search) for search in searches]
    while waiting:
        search = waiting.pop(0)
        if found := next(search, None):
            yield found
            waiting.append(search)
