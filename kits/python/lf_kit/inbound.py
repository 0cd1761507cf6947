"""Helpers for `checkInbound`: a reader for the provider's request, and the answers."""

from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qs

from .errors import BadRequest
from .text import decode


class InboundRequest:
    """A provider's request, read from the params of `checkInbound`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._request = params["request"]
        self.method: str = self._request["method"]
        """`POST` or `GET`."""
        self.path: str = self._request["path"]
        """The URL's path."""
        try:
            self._bytes = b64decode(self._request["body"], validate=True)
        except ValueError:
            raise BadRequest("request.body", "expected base64") from None

    def header(self, name: str) -> str | None:
        """A header's first value, whatever the case of `name`."""
        value: str | None = self._request["headers"].get(name.lower())
        return value

    def bytes(self) -> bytes:
        """The exact body, which is what a signature covers."""
        return self._bytes

    def text(self) -> str:
        """The body as UTF-8, with U+FFFD in place of invalid bytes."""
        return self._bytes.decode(errors="replace")

    def json(self) -> Any:
        """The body, or `None` if it is not JSON."""
        try:
            return decode(self._bytes)
        except (ValueError, RecursionError):
            return None

    def form(self) -> dict[str, str]:
        """The first value of each field of a URL-encoded body."""
        return _first_values(self.text())

    def query(self) -> dict[str, str]:
        """The first value of each parameter of the URL."""
        return _first_values(self._request.get("query") or "")


def _first_values(encoded: str) -> dict[str, str]:
    return {name: values[0] for name, values in parse_qs(encoded, keep_blank_values=True).items()}


def accepted(
    events: Iterable[Mapping[str, object]] = (),
    *,
    arrivals: Iterable[Mapping[str, object]] | None = None,
    reply: Mapping[str, object] | None = None,
    wake_keys: list[str] | None = None,
    checkpoint: object = None,
    delivery_id: str | None = None,
) -> dict[str, object]:
    """Accepts a delivery. The next check receives `checkpoint`; `delivery_id` detects repeats.

    `reply` is sent in place of the host's own answer: `status`, and `text`, `html` or `json`.
    """
    return _verdict(
        "accepted",
        events=list(events),
        arrivals=None if arrivals is None else list(arrivals),
        reply=None if reply is None else dict(reply),
        wakeKeys=wake_keys,
        checkpoint=checkpoint,
        deliveryId=delivery_id,
    )


def refused(status: int | None = None) -> dict[str, object]:
    """Refuses a request. The provider gets `status`, which is a 4xx and defaults to 401."""
    return _verdict("refused", status=status)


def reply(status: int, body: object = None) -> dict[str, object]:
    """Sends a custom response, as for a handshake. A string is plain text; the rest is JSON."""
    return _verdict("reply", status=status, **{"text" if isinstance(body, str) else "json": body})


def reply_html(status: int, html: str) -> dict[str, object]:
    """Sends a page, as for a link that a person has followed."""
    return _verdict("reply", status=status, html=html)


def _verdict(outcome: str, **keys: object) -> dict[str, object]:
    return {"outcome": outcome} | {key: value for key, value in keys.items() if value is not None}
