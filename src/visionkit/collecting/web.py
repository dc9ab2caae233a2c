"""Every request that collecting sends: identified, paced, bounded in time and size, and tried again.

Requests run on an event loop in one background thread. That gives each a true deadline, lets Ctrl-C
end them all at once, and works inside a notebook's own loop.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
import httpx2
import stamina
from anyio.from_thread import BlockingPortal, start_blocking_portal

from visionkit.collecting.addresses import AddressGuard, web_address
from visionkit.collecting.hosts import Host, Hosts, is_wikimedia_original, retry_after
from visionkit.collecting.settings import WebSettings
from visionkit.collecting.summary import LeftOutError, Reason
from visionkit.errors import CollectError, SettingsError

T = TypeVar("T")

ATTEMPTS = 3
MOST_REDIRECTS = 5
MOST_ANSWER_BYTES = 20_000_000
LONGEST_WAIT = 60.0  # a longer Retry-After is a refusal
BUSY_WAIT = 5.0  # when a busy service names no time, and after an answer that was slow to come
SLOW_ANSWER = 1.0

# Without a handler, Python would print a bare "stamina.retry_scheduled" for each retry.
logging.getLogger("stamina").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class _Answer:
    status: int
    headers: httpx2.Headers
    body: bytes

    @property
    def location(self) -> str:
        return self.headers.get("Location", "") if self.status in (301, 302, 303, 307, 308) else ""

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", errors="replace")

    def __str__(self) -> str:
        if self.location:
            return f"a redirect to {self.location[:200]}"
        words = " ".join(self.text[:200].split())
        return f"HTTP {self.status}, " + ("a web page" if words.startswith("<") else words or "an empty answer")


class _PassingError(LeftOutError):
    """Trouble that may be over by the next attempt."""


class Web:
    def __init__(self, settings: WebSettings, client: httpx2.AsyncClient, portal: BlockingPortal) -> None:
        self._settings = settings
        self._client = client
        self._portal = portal
        self._guard = None if settings.allow_private else AddressGuard()
        self._service = Host(1)
        self._connections = anyio.Semaphore(settings.connections)
        self.hosts = Hosts(settings.connections)

    def ask(
        self,
        params: Mapping[str, str | int],
        parse: Callable[[str], Any],
        busy: Callable[[Any], bool] | None,
        path: str = "",
    ) -> Any:
        """The service's parsed answer. Anything else is a `CollectError`."""
        if self._settings.endpoint is None:
            raise SettingsError("This crawler has no endpoint. Name one with --endpoint (endpoint=).")
        url = (self._settings.endpoint.join(path) if path else self._settings.endpoint).copy_merge_params(params)
        if not self._settings.is_service(url):
            raise SettingsError(f"A crawler may ask only its endpoint's host, and path={path!r} leads elsewhere.")
        try:
            return self._portal.call(_retrying, lambda attempt: self._ask(url, parse, busy, attempt))
        except LeftOutError as error:
            verb = "refused" if error.reason == Reason.REFUSED else f"at {url.host} gave no usable answer"
            raise CollectError(f"The service {verb}: {str(error).rstrip('.')}.") from error

    def download(self, address: str, inspect: Callable[[bytes], T]) -> Future[T]:
        """Start to fetch a picture, and then `inspect` it in a thread. Fails with `LeftOutError`."""

        async def fetch() -> T:
            return await anyio.to_thread.run_sync(inspect, await self._download(address))

        return self._portal.start_task_soon(fetch)

    async def _ask(
        self, url: httpx2.URL, parse: Callable[[str], Any], busy: Callable[[Any], bool] | None, attempt: int
    ) -> Any:
        for _ in range(MOST_REDIRECTS + 1):
            await self._service.wait_until_free()
            started = time.monotonic()
            try:
                answer = await self._send(url, "application/json, */*;q=0.1", MOST_ANSWER_BYTES, {})
            finally:
                slow = time.monotonic() - started > SLOW_ANSWER
                self._service.hold(max(self._settings.pause, BUSY_WAIT if slow else 0))
            # A redirect elsewhere leads to a login or a challenge, and is not followed.
            if not answer.location or not self._settings.is_service(url := web_address(answer.location, url)):
                break
        _check_status(answer, self._service, attempt)
        if answer.status != 200:
            raise LeftOutError(Reason.REFUSED, str(answer))
        try:
            parsed = parse(answer.text)
        except ValueError as error:
            raise LeftOutError(Reason.REFUSED, f"{answer} in place of results") from error
        if busy and busy(parsed):
            raise _busy(answer, self._service, attempt)
        return parsed

    async def _download(self, address: str) -> bytes:
        url = web_address(address)
        for _ in range(MOST_REDIRECTS + 1):
            answer = await self._visit(url)
            if not answer.location:
                return answer.body
            url = web_address(answer.location, url)
        raise LeftOutError(Reason.FAILED, "too many redirects")

    async def _visit(self, url: httpx2.URL) -> _Answer:
        host = self.hosts.of(url)
        # Wikimedia turns down requests for originals while it serves thumbnails, so it is two hosts in that.
        asked = self.hosts.originals if is_wikimedia_original(url) else host
        extensions = await self._guard.check(url) if self._guard else {}

        async def visit(attempt: int) -> _Answer:
            await asked.wait_until_free()
            async with host.connections, self._connections:
                await host.wait_until_free()
                if refusal := host.refusal or asked.refusal:
                    raise LeftOutError(Reason.REFUSED, f"not asked, after {refusal}")
                answer = await self._send(url, "image/*, */*;q=0.8", self._settings.max_bytes, extensions)
                if asked is not host and answer.status == 429:
                    raise _refused_original(answer, asked)
                _check_status(answer, asked, attempt)
            if answer.status in (401, 403):
                asked.note_refusal(f"HTTP {answer.status}", final=False)
                raise LeftOutError(Reason.REFUSED, f"HTTP {answer.status}")
            asked.note_answer(0)
            host.note_answer(len(answer.body))
            if answer.status != 200 and not answer.location:
                reason = Reason.MISSING if answer.status in (404, 410) else Reason.FAILED
                raise LeftOutError(reason, f"HTTP {answer.status}")
            return answer

        return await _retrying(visit)

    async def _send(self, url: httpx2.URL, accept: str, most_bytes: int, extensions: dict[str, Any]) -> _Answer:
        # A request made apart from the client carries none of the cookies that it has been sent.
        headers = self._settings.headers_for(url, accept)
        request = httpx2.Request("GET", url, headers=headers, extensions=extensions)
        try:
            with anyio.fail_after(self._settings.timeout):
                async with aclosing(await self._client.send(request, stream=True)) as response:
                    return _Answer(response.status_code, response.headers, await _read(response, most_bytes))
        except TimeoutError as error:
            raise LeftOutError(Reason.SLOW, f"not finished in {self._settings.timeout:g} s") from error
        except (httpx2.HTTPError, OSError) as error:
            raise _PassingError(Reason.FAILED, str(error) or type(error).__name__) from error
        except (httpx2.InvalidURL, ValueError) as error:  # in a redirect, or a name that can't be looked up
            raise LeftOutError(Reason.BAD_ADDRESS, str(error)) from error


@contextmanager
def open_web(settings: WebSettings, transport: httpx2.AsyncBaseTransport | None = None) -> Iterator[Web]:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=2 * settings.connections)
    try:
        client = httpx2.AsyncClient(proxy=settings.proxy, transport=transport, timeout=None, limits=limits)
    except ImportError as error:
        raise SettingsError(
            "A SOCKS proxy, from --proxy (proxy=) or ALL_PROXY, needs the socksio package. "
            "Run `pip install socksio`, or name an http:// proxy."
        ) from error
    except (ValueError, httpx2.InvalidURL) as error:
        raise SettingsError(f"The proxy can't be used: {error}") from error
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Web(settings, client, portal)


async def _retrying(request: Callable[[int], Awaitable[T]]) -> T:
    @stamina.retry(on=_PassingError, attempts=ATTEMPTS, timeout=None, wait_initial=0.3, wait_jitter=0.3)
    async def attempt() -> T:
        return await request(next(numbers))

    numbers = iter(range(1, ATTEMPTS + 1))
    return await attempt()


async def _read(response: httpx2.Response, most_bytes: int) -> bytes:
    too_large = LeftOutError(Reason.TOO_LARGE, f"more than {most_bytes:,} bytes")
    if response.status_code == 200 and int(response.headers.get("Content-Length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if response.status_code != 200:
            break  # the start of an error page is enough
        if len(body) > most_bytes:
            raise too_large
    return bytes(body)


def _check_status(answer: _Answer, host: Host, attempt: int) -> None:
    if answer.status in (429, 503):
        raise _busy(answer, host, attempt)
    if answer.status >= 500:
        raise _PassingError(Reason.FAILED, str(answer))


def _refused_original(answer: _Answer, originals: Host) -> LeftOutError:
    """It is not tried again. Only other originals wait."""
    wait = retry_after(answer.headers) or 0
    originals.note_refusal("HTTP 429", final=wait > LONGEST_WAIT)
    originals.hold(0 if originals.refusal else wait)
    return LeftOutError(Reason.REFUSED, "HTTP 429: Wikimedia asks for thumbnails in place of originals")


def _busy(answer: _Answer, host: Host, attempt: int) -> LeftOutError:
    """Hold back everything for the host if the wait is short, or else stop asking it."""
    asked = retry_after(answer.headers)
    wait = BUSY_WAIT * attempt if asked is None else asked
    cause = str(answer) if asked is None else f"{str(answer).rstrip('.')}; it asks for a wait of {asked:,.0f} s"
    if wait > LONGEST_WAIT or attempt == ATTEMPTS:
        # 503 may be about one picture; 429 and a named wait are about us.
        host.note_refusal(cause, final=answer.status == 429 or wait > LONGEST_WAIT)
        return LeftOutError(Reason.REFUSED, cause)
    host.hold(wait)
    return _PassingError(Reason.REFUSED, cause)
