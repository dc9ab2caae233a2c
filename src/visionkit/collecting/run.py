"""`collect`: from keywords to class folders."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from visionkit.base.files import StrPath
from visionkit.base.text import some_of
from visionkit.collecting.classes import Queries, folder_names, queries_by_class
from visionkit.collecting.download import ClassFiller, DownloadContext
from visionkit.collecting.licences import wanted_licences
from visionkit.collecting.searching import Found, WebSearch, candidates, in_turn
from visionkit.collecting.settings import WebSettings, endpoint_url
from visionkit.collecting.store import open_store
from visionkit.collecting.summary import Collected, Reason
from visionkit.collecting.web import open_web
from visionkit.core.crawler import Crawler
from visionkit.data.names import composed
from visionkit.errors import CollectError, SettingsError
from visionkit.plugins.registry import installed

DEFAULT_COUNT = 100


def collect(
    query: Queries,
    folder: StrPath,
    *,
    crawler: str | Crawler = "openverse",
    count: int | None = None,
    licences: str | Iterable[str] = (),
    contact: str | None = None,
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    proxy: str | None = None,
    endpoint: str | None = None,
    allow_private: bool = False,
    connections: int | None = None,
    timeout: float = 30,
    max_bytes: int = 20_000_000,
    max_pixels: int = 50_000_000,
    encoding: str | None = None,
) -> Collected:
    """Gather pictures into a folder per class, with their credits in `manifest.jsonl`.

    A second run only adds, so the same call also finishes one that was interrupted.

    Args:
        query: A keyword; a list of keywords, one a class; or a mapping from each class to its keywords.
            For the `urls` crawler, files take the place of keywords.
        folder: The dataset to make, or to add to.
        crawler: `openverse`, `commons`, `baidu`, `urls`, a plugin's name for one, or a `Crawler`.
        count: The pictures wanted in each class, with those already there. By default 100, or a whole list.
        licences: Keep only these, from `cc0`, `pdm`, `by`, `by-sa`, `by-nd`, `by-nc`, `by-nc-sa`, `by-nc-nd`.
        contact: Your e-mail address or web page, sent in the User-Agent.
        token: A bearer token, sent to the endpoint's host only.
        headers: More headers. `User-Agent`, `Referer`, `Accept-Language` and `From` go to every host,
            the rest to the endpoint's only.
        proxy: Such as `http://localhost:7890`. By default, the system's.
        endpoint: A mirror or stand-in to ask in place of the crawler's own address.
        allow_private: Whether pictures may come from private and loopback addresses.
        connections: How many pictures to download at once. By default, what suits the service.
        timeout: The seconds that one request may take in all.
        max_bytes: The largest file to keep.
        max_pixels: The largest picture to decode.
        encoding: The encoding of a list of addresses, if it is not UTF-8.

    Raises:
        CollectError: The service refused or can't be reached, or nothing that it found could be kept.
            What was collected until then stays.
        StorageError: The folder can't be written.
    """
    source = installed().find(Crawler, crawler).record if isinstance(crawler, str) else crawler
    _require_positive(count=count, connections=connections, timeout=timeout, max_bytes=max_bytes, max_pixels=max_pixels)
    if source.needs_contact and not contact:
        raise SettingsError(
            f"The terms of {source.name} ask who you are. Give an e-mail address or a web page "
            "with --contact (contact=)."
        )
    if encoding is not None and source.endpoint and not source.is_list:
        raise SettingsError(f"encoding= (--encoding) is for a list of addresses, and {source.name} reads none.")
    if token and "authorization" in map(str.lower, headers or {}):
        raise SettingsError("Give token= (--token) or an Authorization header, not both.")
    queries, codes = queries_by_class(query), wanted_licences(licences)
    settings = WebSettings(
        endpoint=endpoint_url(endpoint or source.endpoint),
        pause=source.pause,
        connections=connections or source.connections,
        contact=contact,
        headers={**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})},
        proxy=proxy,
        allow_private=allow_private,
        timeout=timeout,
        max_bytes=max_bytes,
    )
    with open_web(settings) as web:
        search = partial(WebSearch, web=web, licences=codes, encoding=encoding)
        found = {
            name: in_turn(
                [candidates(source, search(query=each if source.is_list else composed(each))) for each in words]
            )
            for name, words in queries.items()
        }
        if source.is_list:
            found = _by_label(found, queries)
        found = {folder: found[name] for name, folder in folder_names(found).items()}
        with open_store(Path(folder)) as store:
            context = DownloadContext(
                crawler=source,
                web=web,
                store=store,
                wanted=count or (None if source.is_list else DEFAULT_COUNT),
                licences=codes,
                connections=settings.connections,
                max_pixels=max_pixels,
            )
            return _fill_classes(context, found)


def _require_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise SettingsError(f"{name} must be more than 0, not {number!r}.")


def _by_label(lists: dict[str, Iterator[Found]], queries: dict[str, list[str]]) -> dict[str, Iterator[Found]]:
    """Sort lists into classes. A class that the user named takes the whole of its lists."""
    classes: dict[str, list[Found]] = {}
    for name, found in lists.items():
        for query, candidate in found:
            label = candidate.label if queries[name] == [name] else ""
            classes.setdefault(composed(label or name), []).append((query, candidate))
    return {name: iter(found) for name, found in classes.items()}


def _fill_classes(context: DownloadContext, found: dict[str, Iterator[Found]]) -> Collected:
    fillers = {name: ClassFiller(context, name) for name in found}

    def summary() -> Collected:
        return Collected(folder=context.store.folder, classes={name: fillers[name].result() for name in found})

    try:
        for name, filler in fillers.items():
            filler.fill(found[name])
        _require_success(summary(), context.web.hosts.refusals())
    except CollectError as error:
        others = [each.record.name for each in installed().all(Crawler) if each.record.name != context.crawler.name]
        raise CollectError(
            f"{context.crawler.name}: {error}\n{summary()}\n"
            f"Run the same command later to go on, or try another crawler: {', '.join(others)}."
        ) from error
    return summary()


def _require_success(collected: Collected, refusals: list[str]) -> None:
    """A class that is short because of a refusal, or empty in spite of results, is not a success."""
    for name, each in collected.classes.items():
        short = each.wanted is None or each.total < each.wanted
        if short and refusals and each.reasons[Reason.REFUSED]:
            raise CollectError(f"Pictures were refused by {some_of(refusals)}.")
        failures = [left for left in each.left_out if left.reason not in (Reason.KNOWN, Reason.COPY)]
        if failures and not each.total:
            first = f"{failures[0].url} ({failures[0].detail.rstrip('.')})"
            raise CollectError(f"Nothing found for {name!r} could be kept. The first was {first}.")
