"""What `ctx` reaches outside the process. `lf_kit.testing` puts a fake in its place."""

import os
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from . import client
from .offers import Offers
from .response import Request, Response
from .text import log_line


class Incoming(Protocol):
    """The part of `http.client.HTTPResponse` that the kit uses."""

    status: int
    length: int | None

    def read(self, size: int | None = None, /) -> bytes: ...


class Host:
    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        self.variables = variables
        self.offers = Offers()

    def now(self) -> float:
        return time.time()

    def log(self, line: str) -> None:
        log_line(line)

    def request(
        self, url: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> AbstractContextManager[Incoming]:
        """Posts `body` to a door, or gets a file. Fails with `OSError`."""
        return client.request(url, timeout, body, headers)

    def fetch(self, request: Request) -> Response:
        """Sends one request to a provider, and follows no redirect. Fails with `OSError`."""
        from .provider import send

        return send(request)
