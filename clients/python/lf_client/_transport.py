"""Sends a request to the host at most once, and says whether a failed one was written."""

import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ._address import Address
from ._connection import Connection, Head
from ._request import Answer, Request, header_value
from ._runtime import Runtime
from .errors import LostError, UnreachableError

# How much longer than a request should take the client waits for a host that says nothing.
_GRACE = 10.0
# The host keeps an idle connection far longer, but a proxy in front of it may not.
_MAX_IDLE_SECONDS = 4.0
_MAX_IDLE_CONNECTIONS = 64


class _Idle(NamedTuple):
    connection: Connection
    since: float
    pid: int
    """A child of `fork` must not use a connection that its parent has too."""


class Transport:
    """A pool of connections. Threads share it without a lock, as a deque's ends are atomic."""

    def __init__(self, runtime: Runtime, locate: Callable[[], Address], token: str) -> None:
        self._idle: deque[_Idle] = deque()
        self.runtime = runtime
        self.address = locate()
        self._locate = locate
        self._token = header_value(token, "the API token")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    __del__ = close

    async def send(self, request: Request) -> Any:
        """Returns the JSON of a 2xx answer. Any other status is an error."""
        return (await self.exchange(request)).success()

    async def exchange(self, request: Request) -> Answer:
        return await self.read_answer(*await self.open(request))

    async def paginate(
        self, route: str, key: str, query: Mapping[str, object]
    ) -> AsyncGenerator[Any, None]:
        """Yields the items under `key` of each page of a list, and passes `next` on as `after`."""
        while True:
            page = await self.send(Request("GET", route, query=query))
            for item in page[key]:
                yield item
            if page.get("next") is None:
                return
            query = {**query, "after": page["next"]}

    async def open(self, request: Request) -> tuple[Connection, Head]:
        """Returns the answer's head, and the connection from which to read its body."""
        message = request.encode(self.address, self._token)
        connection, is_whole = await self._begin(message, request.within)
        try:
            # An error of the stream's own passes as it is. Closing then breaks the request off.
            while is_whole and request.stream and (piece := await anext(request.stream, b"")):
                with _written():
                    is_whole = await connection.write(piece)
            with _written():
                head = await connection.read_head()
        except BaseException:
            connection.close()
            raise
        head.keeps_alive &= is_whole
        return connection, head

    async def read_answer(self, connection: Connection, head: Head) -> Answer:
        try:
            with _written():
                body = b"".join([piece async for piece in connection.read_body(head)])
        except BaseException:
            connection.close()
            raise
        if head.keeps_alive and len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(_Idle(connection, time.monotonic(), os.getpid()))
        else:
            connection.close()
        return Answer.parse(head.status, body, head.headers.get("lf-call-id"))

    async def _begin(self, message: bytes, within: float | None) -> tuple[Connection, bool]:
        """Writes `message`. It takes another connection only if a pooled one took no byte."""
        while True:
            pooled = self._take_idle()
            connection = pooled or await self._connect()
            connection.has_written = False
            connection.deadline = None if within is None else time.monotonic() + within + _GRACE
            try:
                return connection, await connection.write(message)
            except BaseException as error:
                connection.close()
                if not isinstance(error, OSError):
                    raise
                if connection.has_written:
                    raise _lost(error) from error
                if not pooled:
                    raise self._unreachable(error) from error

    def _take_idle(self) -> Connection | None:
        with suppress(IndexError):
            while True:
                connection, since, pid = self._idle.pop()
                is_recent = time.monotonic() - since < _MAX_IDLE_SECONDS
                if pid == os.getpid() and is_recent and connection.is_quiet():
                    return connection
                connection.close()
        return None

    async def _connect(self) -> Connection:
        self.address = self._locate()
        try:
            return await Connection.open(self.runtime, self.address)
        except OSError as error:
            raise self._unreachable(error) from error

    def _unreachable(self, cause: OSError) -> UnreachableError:
        return UnreachableError(f"cannot reach lf at {self.address.name}: {_reason(cause)}")


@contextmanager
def _written() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _lost(error) from error


def _lost(cause: OSError) -> LostError:
    return LostError(f"lf gave no answer: {_reason(cause)}")


def _reason(cause: OSError) -> str:
    return cause.strerror or str(cause)
