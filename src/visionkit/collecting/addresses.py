"""Addresses from search results are untrusted: they must not reach into the user's own network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import anyio
import httpx2

from visionkit.collecting.summary import FAKE_IP, LeftOutError, Reason

_NAT64 = ip_network("64:ff9b::/96")
_FAKE_IP_RANGE = ip_network("198.18.0.0/15")


def web_address(address: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(address) if base else httpx2.URL(address)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise LeftOutError(Reason.BAD_ADDRESS)


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        # An IPv4 address in an IPv6 wrapper is judged by what is inside.
        translated = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    site_local = isinstance(ip, IPv6Address) and ip.is_site_local
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or site_local)


class AddressGuard:
    """Checks a host before connecting, and again once connected, since a name may change its address."""

    def __init__(self) -> None:
        self._passed: set[str] = set()

    async def check(self, url: httpx2.URL) -> dict[str, Any]:
        """Refuse a private host. Returns the request's extensions, which carry out the second check."""
        host = url.raw_host.decode()
        if host not in self._passed:
            for address in await _resolve(host):
                _require_public(address)
            self._passed.add(host)
        direct = False

        async def trace(event: str, facts: dict[str, Any]) -> None:
            nonlocal direct
            if event.endswith("connect_tcp.started"):
                direct = facts["host"] == host  # or else it is the user's own proxy
            elif event.endswith("connect_tcp.complete") and direct:
                stream = facts["return_value"]
                try:
                    _require_public(stream.get_extra_info("server_addr")[0])
                except LeftOutError:
                    await stream.aclose()
                    raise

        return {"trace": trace}


async def _resolve(host: str) -> list[str]:
    try:
        return [found[4][0] for found in await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []  # a proxy may know the name; without one, connecting fails


def _require_public(address: str) -> None:
    if ip_address(address) in _FAKE_IP_RANGE:
        raise LeftOutError(Reason.PRIVATE, f"{address} is {FAKE_IP}")
    if not is_public(address):
        raise LeftOutError(Reason.PRIVATE, f"{address} is a private address")
