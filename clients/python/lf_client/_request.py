"""Builds requests and reads answers, without any I/O."""

import math
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlencode

from . import _json
from ._address import Address
from .errors import LfError, LostError, RefusedError, SetupError
from .types import Duration

_WRONG_TOKEN = (
    "the host refuses this API token; use one that it has issued, "
    "or the one that it was started with"
)
_HEADER_VALUE = re.compile("[ -~]+")


@dataclass(frozen=True)
class Request:
    method: str
    route: str
    json: Mapping[str, object] | None = None
    query: Mapping[str, object] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: AsyncIterator[bytes] | None = None
    """In place of `json`. Its bytes are sent as they are, so `headers` must give their framing."""
    within: float | None = None
    """The seconds in which a working host answers, if that is known."""

    def encode(self, address: Address, token: str) -> bytes:
        """The whole request, apart from its `stream`."""
        body = b"" if self.json is None else _json.encode(self.json)
        framing = {"content-type": "application/json", "content-length": str(len(body))}
        headers = {
            "host": address.authority,
            "authorization": f"Bearer {token}",
            **({} if self.stream else framing),
            **self.headers,
        }
        query = urlencode(present(self.query))
        target = address.prefix + self.route + (query and f"?{query}")
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{self.method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body


@dataclass(frozen=True)
class Answer:
    status: int
    body: dict[str, Any] | None
    """`None` unless the body is a JSON object."""
    call_id: str | None

    @classmethod
    def parse(cls, status: int, text: bytes, call_id: str | None) -> "Answer":
        try:
            body = _json.decode(text)
        except ValueError:
            body = None
        except RecursionError:
            raise LostError("the answer is nested more deeply than Python reads") from None
        return cls(status, body if isinstance(body, dict) else None, call_id)

    def success(self) -> Any:
        """The body of a 2xx answer. Any other status is an error."""
        if self.status < 300 and self.body is not None:
            return self.body
        raise self.error()

    def error(self) -> LfError:
        if self.status == 401 and (self.body or {}).get("error") != "invalid_token":
            return RefusedError(401, "unauthorized", _WRONG_TOKEN)
        if self.body and isinstance(self.body.get("error"), str):
            return RefusedError(self.status, self.body["error"], self.body.get("message"))
        # Something in front of the host has answered. After a 5xx, it may have passed it on.
        if 300 <= self.status < 500:
            return RefusedError(self.status, f"HTTP {self.status}")
        return LostError(f"lf gave no answer: HTTP {self.status} came from something else")


def segment(name: str) -> str:
    """Escapes a name, so that it stays within one segment of a route."""
    return quote(name, safe="").replace(".", "%2E")


def header_value(value: str | None, what: str) -> str:
    value = (value or "").strip()
    if not _HEADER_VALUE.fullmatch(value):
        raise SetupError(f"{what} is missing, or is not one line of ASCII")
    return value


def present(members: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}


def from_keywords(keywords: Mapping[str, Any]) -> dict[str, object]:
    """The API's members for keyword arguments. The names and values within those stay as given."""
    members = {
        re.sub("_([a-z])", lambda letter: letter[1].upper(), name): value
        for name, value in keywords.items()
    }
    for name in members.keys() & {"timeout", "every"}:
        members[name] = duration(members[name])
    return present(members)


def seconds(span: Duration | None) -> float | None:
    """`None` for text, which only the host reads."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    return None if isinstance(span, str) else span


def milliseconds(span: float) -> int:
    return math.ceil(round(span * 1000, 6))


def duration(span: Duration | None) -> object:
    number = seconds(span)
    return span if number is None else f"{milliseconds(number)}ms"
