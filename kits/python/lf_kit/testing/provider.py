"""Stands in for a module's provider, and keeps the requests that it gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from typing import Any
from urllib.parse import urlsplit

from ..provider import send
from ..response import Request, Response
from ..text import decode, encode

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class SentRequest:
    """A request that came to the fake provider. The names of its headers are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return decode(self.body)


class Reply:
    """What a fake provider answers: `Reply(json={"id": 7})` or `Reply(404, body="gone")`."""

    def __init__(
        self,
        status: int = 200,
        *,
        headers: Mapping[str, str] = {},
        body: bytes | str = b"",
        json: object = None,
    ) -> None:
        self.status = status
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.body = body.encode() if isinstance(body, str) else body
        if json is not None:
            self.body = encode(json)
            self.headers.setdefault("content-type", "application/json")


Provider = Callable[[SentRequest], Reply]
"""A fake provider. To act as a broken network, it raises `OSError`."""


class FakeProvider:
    def __init__(self, provider: Provider | None, requests: list[SentRequest]) -> None:
        self._provider = provider
        self._requests = requests

    def answer(self, request: SentRequest) -> Reply:
        self._requests.append(request)
        if self._provider is None:
            host = urlsplit(request.url).netloc
            raise OSError(f"nothing answers for {host}; give `TestModule` a `provider`")
        reply = self._provider(request)
        if not isinstance(reply, Reply):
            raise TypeError(f"the fake provider gave no Reply to {request.method} {request.url}")
        return reply

    def fetch(self, request: Request) -> Response:
        """With no fake, it stays on loopback, so that no test writes to a real account."""
        sent = SentRequest(request.method, request.url, request.headers, request.body or b"")
        if self._provider is None and urlsplit(request.url).hostname in _LOOPBACK:
            self._requests.append(sent)
            return send(request)
        reply, headers = self.answer(sent), Message()
        for name, value in reply.headers.items():
            headers[name] = value
        return Response(request.url, reply.status, headers, reply.body)
