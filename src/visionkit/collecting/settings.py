"""Who we say we are, where we may go, and how much we take."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from urllib.parse import quote

import httpx2

from visionkit.collecting.addresses import web_address
from visionkit.collecting.summary import LeftOutError
from visionkit.errors import SettingsError

_PRODUCT = f"visionkit/{version('visionkit')}"
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[ -~]*", re.ASCII)
# Any other header of the user's may be a secret, and goes to the service alone.
_FOR_EVERY_HOST = {"user-agent", "referer", "accept-language", "from"}


@dataclass(frozen=True, kw_only=True)
class WebSettings:
    endpoint: httpx2.URL | None
    pause: float = 0
    connections: int = 1
    contact: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    proxy: str | None = field(default=None, repr=False)
    allow_private: bool = False
    timeout: float = 30
    max_bytes: int = 20_000_000

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if not _HEADER.fullmatch(f"{name}\n{value}"):
                raise SettingsError(f"The header {name!r} can't be sent. Write it in plain ASCII, on one line.")
            if self.endpoint is None and name.lower() not in _FOR_EVERY_HOST:
                raise SettingsError(
                    f"A token, or the header {name!r}, is sent to one host only. Name it with --endpoint (endpoint=)."
                )

    def is_service(self, url: httpx2.URL) -> bool:
        return self.endpoint is not None and url.origin == self.endpoint.origin

    def headers_for(self, url: httpx2.URL, accept: str) -> httpx2.Headers:
        contact = f" ({quote(self.contact, safe=' @:/;,+=?&#%')})" if self.contact else ""
        agent = f"{_PRODUCT}{contact} httpx2/{httpx2.__version__}"
        headers = httpx2.Headers({"User-Agent": agent, "Accept": accept, "Accept-Encoding": "gzip"})
        for name, value in self.headers.items():
            if name.lower() in _FOR_EVERY_HOST or self.is_service(url):
                headers[name] = value.strip()
        return headers


def endpoint_url(address: str) -> httpx2.URL | None:
    try:
        return web_address(address) if address else None
    except LeftOutError:
        raise SettingsError(f"The endpoint must be an http or https address, not {address!r}.") from None
