"""Fills one class: downloads its candidates, several at once, until it has enough."""

import math
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial

from visionkit.base.progress import progress_bar
from visionkit.collecting.licences import licence_code
from visionkit.collecting.pictures import Picture, inspect_picture
from visionkit.collecting.searching import Found
from visionkit.collecting.store import Store
from visionkit.collecting.summary import CollectedClass, LeftOut, LeftOutError, Reason
from visionkit.collecting.web import Web
from visionkit.core.crawler import Candidate, Crawler
from visionkit.errors import CollectError

# When this many pictures in a row are refused, more pages of results would be asked for in vain.
MOST_REFUSED_IN_A_ROW = 20


@dataclass(frozen=True, kw_only=True)
class DownloadContext:
    """What all the classes of a run share."""

    crawler: Crawler
    web: Web
    store: Store
    wanted: int | None
    licences: tuple[str, ...]
    connections: int
    max_pixels: int


class ClassFiller:
    def __init__(self, context: DownloadContext, name: str) -> None:
        self._context = context
        self._name = name
        self._before = context.store.open_class(name)
        self._needed = math.inf if context.wanted is None else context.wanted - self._before
        self._added = 0
        self._left_out: list[LeftOut] = []
        self._refused_in_a_row = 0
        self._tried: set[str] = set()
        self._running: dict[Future[Picture], Found] = {}

    def result(self) -> CollectedClass:
        total, wanted = self._before + self._added, self._context.wanted
        return CollectedClass(added=self._added, total=total, wanted=wanted, left_out=tuple(self._left_out))

    def fill(self, found: Iterator[Found]) -> None:
        """Raises `CollectError` for a refusal, once the downloads under way have been kept."""
        with progress_bar(self._name, None if self._context.wanted is None else int(self._needed)) as self._bar:
            try:
                while self._make_room() and (next_found := next(found, None)):
                    self._start(next_found)
            except CollectError:
                self._finish_all()
                raise
            self._finish_all()

    def _make_room(self) -> bool:
        """Wait until another download is both allowed and needed. False once the class is full."""
        most = 2 * self._context.connections  # so that downloads go on while others are decoded and saved
        while self._running and len(self._running) >= min(most, self._needed - self._added):
            self._finish_some()
        if self._refused_in_a_row >= MOST_REFUSED_IN_A_ROW and not self._context.crawler.is_list:
            raise CollectError(f"The pictures were refused: {self._left_out[-1].detail}.")
        return self._added < self._needed

    def _start(self, found: Found) -> None:
        context, candidate = self._context, found[1]
        if candidate.url in self._tried:
            self._leave_out(candidate, LeftOutError(Reason.COPY, "found twice"))
        elif candidate.url in context.store.urls:
            self._leave_out(candidate, LeftOutError(Reason.KNOWN))
        elif context.licences and licence_code(candidate.licence) not in context.licences:
            self._leave_out(candidate, LeftOutError(Reason.LICENCE, candidate.licence))
        else:
            self._tried.add(candidate.url)
            inspect = partial(inspect_picture, max_pixels=context.max_pixels)
            self._running[context.web.download(candidate.url, inspect)] = found

    def _finish_all(self) -> None:
        while self._running:
            self._finish_some()

    def _finish_some(self) -> None:
        # On Windows, a wait without a timeout is deaf to Ctrl-C.
        wait(self._running, timeout=0.5, return_when=FIRST_COMPLETED)
        for download in [each for each in self._running if each.done()]:
            query, candidate = self._running.pop(download)
            try:
                picture = download.result()
                self._refused_in_a_row = 0
                self._context.store.keep(
                    picture, self._name, candidate, crawler=self._context.crawler.name, query=query
                )
            except LeftOutError as error:
                self._leave_out(candidate, error)
            else:
                self._added += 1
                self._bar.update()

    def _leave_out(self, candidate: Candidate, error: LeftOutError) -> None:
        self._refused_in_a_row += error.reason == Reason.REFUSED
        self._left_out.append(LeftOut(url=candidate.url, reason=error.reason, detail=str(error)))
