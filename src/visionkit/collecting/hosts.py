"""What one host allows: how many connections, how fast, and whether it still wants to be asked."""

import math
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import anyio
import httpx2

REFUSALS_IN_A_ROW = 5
WIKIMEDIA = "wikimedia.org"


class Host:
    def __init__(self, connections: int, bytes_a_second: float = math.inf) -> None:
        self.connections = anyio.Semaphore(connections)
        self.refusal = ""
        """Why it is asked no more, once it has refused."""
        self._bytes_a_second = bytes_a_second
        self._refused_in_a_row = 0
        self._free_at = 0.0

    def hold(self, seconds: float) -> None:
        """Send it nothing for a while."""
        self._free_at = max(self._free_at, time.monotonic() + seconds)

    async def wait_until_free(self) -> None:
        while (left := self._free_at - time.monotonic()) > 0:
            await anyio.sleep(left)

    def note_answer(self, size: int) -> None:
        self._refused_in_a_row = 0
        self._free_at = max(self._free_at, time.monotonic()) + size / self._bytes_a_second

    def note_refusal(self, cause: str, *, final: bool) -> None:
        """One forbidden picture says little; several in a row speak for the host."""
        self._refused_in_a_row += 1
        if final or self._refused_in_a_row >= REFUSALS_IN_A_ROW:
            self.refusal = cause


class Hosts:
    def __init__(self, connections: int) -> None:
        self._connections = connections
        # Wikimedia's limits cover all its hosts together, whichever crawler led there.
        self._hosts = {WIKIMEDIA: Host(2, bytes_a_second=25e6 / 8)}
        self.originals = self._hosts[f"{WIKIMEDIA}, for originals"] = Host(2)

    def of(self, url: httpx2.URL) -> Host:
        name = WIKIMEDIA if f".{url.host}".endswith(f".{WIKIMEDIA}") else url.netloc.decode()
        return self._hosts.setdefault(name, Host(self._connections))

    def refusals(self) -> list[str]:
        return [f"{name} ({host.refusal})" for name, host in list(self._hosts.items()) if host.refusal]


def is_wikimedia_original(url: httpx2.URL) -> bool:
    return url.host == f"upload.{WIKIMEDIA}" and "/thumb/" not in url.path


def retry_after(headers: httpx2.Headers) -> float | None:
    """The seconds that `Retry-After` asks for, as a number or as a date."""
    value = headers.get("Retry-After", "")
    try:
        if value.replace(".", "", 1).isdigit():
            return float(value)
        moment = parsedate_to_datetime(value)
        return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    except (ValueError, OverflowError):
        return None
