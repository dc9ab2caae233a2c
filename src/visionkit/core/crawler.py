"""What a crawler plugin returns. A crawler only finds candidates; visionkit downloads them."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A picture that a search found. Every field is plain text, empty when unknown.

    Attributes:
        url: Where to download it.
        page: The page that shows it.
        title: Its title.
        author: Whom to credit.
        licence: Such as `cc-by-sa-4.0`, `CC BY 2.0`, `cc0` or `pd`.
        licence_url: Where the licence's text is.
        label: Its class. Only a crawler with `is_list` gives one.
    """

    url: str
    page: str = ""
    title: str = ""
    author: str = ""
    licence: str = ""
    licence_url: str = ""
    label: str = ""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str):
                raise TypeError(f"Candidate.{name} must be text, not {value!r}")


class Search(Protocol):
    """One query, and the way to ask the service about it."""

    @property
    def query(self) -> str:
        """What the user typed."""

    @property
    def licences(self) -> tuple[str, ...]:
        """The wanted licences, such as `by-sa`; empty for any. A hint: visionkit filters afterwards."""

    @property
    def encoding(self) -> str | None:
        """The encoding that the user named, for a query that is a file."""

    def get(
        self,
        params: Mapping[str, str | int],
        *,
        path: str = "",
        parse: Callable[[str], Any] = json.loads,
        busy: Callable[[Any], bool] | None = None,
    ) -> Any:
        """Send a GET request to the crawler's endpoint, and return the parsed answer.

        The user's identity, token and proxy, the pause, timeouts and retries are all taken care of.

        Args:
            params: The query string.
            path: Another address of the same service, relative to the endpoint as a link is: `taxa`
                turns `/v1/observations` into `/v1/taxa`.
            parse: Reads the answer's text. A `ValueError` from it counts as a refusal.
            busy: Tells whether a parsed answer means "wait, and ask again".

        Raises:
            CollectError: The service refused, or can't be reached.
        """


@dataclass(frozen=True, kw_only=True)
class Crawler:
    """A source of pictures that `collect` can use by name.

    Attributes:
        name: The name that users type.
        search: A generator of candidates, best first. It is read only as far as needed, so it should
            fetch a page at a time. It raises `CollectError` for a refusal inside an ordinary answer.
        endpoint: The address that `Search.get` asks. Users can name another.
        description: One line for `visionkit plugins`.
        pause: The least number of seconds between two requests to the endpoint.
        connections: How many pictures are downloaded at once, unless the user says.
        needs_contact: Whether the service's terms ask for the user's own contact.
        is_list: Whether a query names a finite list. It is then read whole, each candidate's `label`
            is its class, and every picture is wanted unless the user gives a count.
    """

    name: str
    search: Callable[[Search], Iterable[Candidate]]
    endpoint: str = ""
    description: str = ""
    pause: float = 1.0
    connections: int = 8
    needs_contact: bool = False
    is_list: bool = False
