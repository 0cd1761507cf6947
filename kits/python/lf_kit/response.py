"""The request that `ctx.fetch` makes, and the response that it returns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .text import decode, encode

if TYPE_CHECKING:
    from email.message import Message

# Quoting skips these characters, so it changes only those that no URL may hold, such as spaces.
URL_SYNTAX = "!#$%&'()*+,/:;=?@[]"


class Request(NamedTuple):
    """A request to a provider. The names of its headers are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    timeout: float

    def __repr__(self) -> str:
        """Leaves out the URL, the headers and the body, which may hold secrets."""
        return f"Request(method={self.method!r})"


def build_request(
    url: str,
    method: str | None,
    headers: Mapping[str, str],
    body: bytes | str | None,
    json: object,
    timeout: float,
) -> Request:
    lowercased = {name.lower(): value for name, value in headers.items()}
    if json is not None:
        if body is not None:
            raise TypeError("give `body` or `json`, not both")
        body = encode(json)
        lowercased.setdefault("content-type", "application/json")
    data = body.encode() if isinstance(body, str) else body
    verb = method.upper() if method else "GET" if data is None else "POST"
    return Request(verb, url, lowercased, data, timeout)


class Response:
    """A response whose body has been read. `url` is the final URL, after any redirects."""

    def __init__(self, url: str, status: int, headers: "Message", body: bytes) -> None:
        self.url = url
        self.status = status
        self.headers = headers
        self.body = body

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(self.headers.get_content_charset("utf-8"), "replace")

    def json(self) -> Any:
        return decode(self.body)
