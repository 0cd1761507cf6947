"""One HTTP/1.1 connection, which knows whether it has written a byte of its request.

`http.client` only blocks, and asyncio's streams hide what has been written. So this uses a
non-blocking socket, on either runtime. Every failure is an `OSError`.
"""

import os
import re
import socket
import ssl
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from select import POLLIN, POLLOUT
from typing import Any, TypeVar

from ._address import Address
from ._runtime import Runtime

T = TypeVar("T")

CHUNK_BYTES = 256 << 10
_READ_BYTES = 64 << 10
_MAX_HEAD_BYTES = 64 << 10
_CONNECT_TIMEOUT = 10.0
_BACKLOG_PAUSE = 0.01
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([0-9]{3})(?: .*)?")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(?:;.*)?")
_LENGTH = re.compile("[0-9]{1,20}")
# A peer that has vanished is noticed after about a minute of silence.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


@dataclass
class Head:
    status: int
    headers: dict[str, str]
    """The names are in lower case."""
    length: int | None
    is_chunked: bool
    keeps_alive: bool


class Connection:
    def __init__(self, runtime: Runtime, family: int) -> None:
        self.has_written = False
        self.deadline: float | None = None
        """When waiting ends in `TimeoutError`, by `time.monotonic`."""
        self._runtime = runtime
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._buffer = bytearray()

    @classmethod
    async def open(cls, runtime: Runtime, address: Address) -> "Connection":
        """Tries each of the host's addresses in turn, and reports why the first one failed."""
        failures = []
        for family, target in address.known_targets() or await runtime.offload(address.resolve):
            try:
                return await cls(runtime, family)._connect(target, address)
            except ssl.SSLError:
                raise
            except OSError as error:
                failures.append(error)
        raise failures[0]

    def close(self) -> None:
        self._socket.close()

    def is_quiet(self) -> bool:
        """Whether the peer has neither closed the connection nor sent anything that is unread."""
        try:
            self._buffer += self._socket.recv(_READ_BYTES)
        except (BlockingIOError, ssl.SSLWantReadError):
            return not self._buffer
        except OSError:
            pass
        return False

    async def write(self, data: bytes) -> bool:
        """Returns false if the peer has answered or left, and so wants no more of the request."""
        rest = memoryview(data)
        while rest:
            if self.has_written:
                await self._wait(POLLIN | POLLOUT)
                if not self.is_quiet():
                    return False
            try:
                rest = rest[self._socket.send(rest[:CHUNK_BYTES]) :]
            except (BlockingIOError, ssl.SSLWantWriteError, ssl.SSLWantReadError):
                pass
            except OSError:
                if not self.has_written:
                    raise
                return False
            # TLS may have written a part of what it says it could not send.
            self.has_written = True
        return True

    async def read_head(self) -> Head:
        while True:
            head = _parse_head((await self._read_until(b"\r\n\r\n")).decode("latin-1"))
            if head.status >= 200:
                return head

    async def read_body(self, head: Head) -> AsyncGenerator[bytes, None]:
        if not head.is_chunked:
            async for piece in self._read_bytes(head.length):
                yield piece
            return
        while size := await self._read_chunk_size():
            async for piece in self._read_bytes(size):
                yield piece
            if await self._read_until(b"\r\n"):
                raise OSError("a chunk is longer than its size")
        # Trailers end at an empty line.
        while await self._read_until(b"\r\n"):
            pass

    async def _connect(self, target: Any, address: Address) -> "Connection":
        self.deadline = time.monotonic() + _CONNECT_TIMEOUT
        try:
            if self._socket.family == socket.AF_UNIX:
                await self._connect_unix(target)
            else:
                await self._connect_tcp(target)
            if address.tls:
                self._socket = address.tls.wrap_socket(
                    self._socket, server_hostname=address.host, do_handshake_on_connect=False
                )
                await self._complete(self._socket.do_handshake)
        except BaseException:
            self.close()
            raise
        return self

    async def _connect_unix(self, path: str) -> None:
        # A full backlog fails at once, and no event says when it has room.
        while self._seconds_left() != 0:
            with suppress(BlockingIOError):
                return self._socket.connect(path)
            await self._runtime.sleep(_BACKLOG_PAUSE)
        raise TimeoutError("timed out")

    async def _connect_tcp(self, target: Any) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        with suppress(BlockingIOError):
            self._socket.connect(target)
        await self._wait(POLLOUT)
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))

    async def _read_chunk_size(self) -> int:
        size = _CHUNK_SIZE.fullmatch(await self._read_until(b"\r\n"))
        if not size:
            raise OSError("a chunk has no size")
        return int(size[1], 16)

    async def _read_bytes(self, count: int | None) -> AsyncGenerator[bytes, None]:
        """Reads to the connection's end if there is no count."""
        while count != 0:
            if not self._buffer and not await self._fill():
                if count is None:
                    return
                raise ConnectionError("the connection closed before the answer's end")
            piece = bytes(self._buffer[:count])
            del self._buffer[:count]
            count = None if count is None else count - len(piece)
            yield piece

    async def _read_until(self, separator: bytes) -> bytes:
        while (end := self._buffer.find(separator)) < 0:
            if len(self._buffer) > _MAX_HEAD_BYTES:
                raise OSError("the answer is not HTTP")
            if not await self._fill():
                raise ConnectionError("the connection closed")
        text = bytes(self._buffer[:end])
        del self._buffer[: end + len(separator)]
        return text

    async def _fill(self) -> bool:
        # Waiting first lets other tasks run during a long download. No bytes hide from the wait
        # inside TLS, because each read is larger than a TLS record.
        await self._wait(POLLIN)
        received = await self._complete(partial(self._socket.recv, _READ_BYTES))
        self._buffer += received
        return bool(received)

    async def _complete(self, operation: Callable[[], T]) -> T:
        while True:
            try:
                return operation()
            except (BlockingIOError, ssl.SSLWantReadError):
                events = POLLIN
            except ssl.SSLWantWriteError:
                events = POLLOUT
            await self._wait(events)

    async def _wait(self, events: int) -> None:
        if not await self._runtime.ready(self._socket, events, self._seconds_left()):
            raise TimeoutError("timed out")

    def _seconds_left(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)


def _parse_head(text: str) -> Head:
    first, *lines = text.split("\r\n")
    fields = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in fields}
    status, length = _STATUS_LINE.fullmatch(first), headers.get("content-length")
    if not status or not (length is None or _LENGTH.fullmatch(length)):
        raise OSError("the answer is not HTTP")
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    length = "0" if status[2] in ("204", "304") else None if is_chunked else length
    is_closing = status[1] == "0" or "close" in headers.get("connection", "").lower()
    keeps_alive = (is_chunked or length is not None) and not is_closing
    return Head(
        int(status[2]), headers, None if length is None else int(length), is_chunked, keeps_alive
    )
