"""One connection's HTTP/1.1 requests and responses: all that is refused outside an envelope."""

import hmac
import re
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from typing import BinaryIO, NamedTuple

from .errors import BadRequest
from .files import OFFERS_PATH, SILENCE, Offer, offers
from .service import Service
from .text import encode

# Room for the base64 of a 128 MiB file.
_MOST_BODY_MIB = 172
_MOST_BODY = _MOST_BODY_MIB << 20
_LONGEST_LINE = 64 << 10
_MOST_HEADERS = 100
# Also how long an idle connection is kept. `lf` drops its own far sooner.
_SILENCE = 30
_LINGER = 2

_REQUEST_LINE = re.compile(rb"(\S+) (\S+) HTTP/1\.([01])\r?\n")
_LENGTH = re.compile(rb"[0-9]{1,30}")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(;.*)?\r?\n")
_BLANK = (b"\r\n", b"\n")
_ADVICE = {401: b"www-authenticate: Bearer\r\n", 405: b"allow: POST\r\n"}


class _Refusal(Exception):
    def __init__(self, status: int, error: str, message: str) -> None:
        self.status = status
        self.body = encode({"error": error, "message": message})


class _Head(NamedTuple):
    method: bytes
    path: str
    headers: dict[bytes, bytes]
    keep_alive: bool


class Endpoint:
    """Answers connections, and knows which calls are in flight."""

    def __init__(self, service: Service, token: bytes | None) -> None:
        self._service = service
        self._token = token
        self._changed = threading.Condition()
        self._in_flight = 0
        self._draining = False

    def converse(self, connection: socket.socket) -> None:
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            connection.settimeout(_SILENCE)
            if connection.family == socket.AF_INET:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (line := stream.readline(_LONGEST_LINE)) and self._begin():
                try:
                    keep_alive = line in _BLANK or self._exchange(line, stream, connection)
                finally:
                    self._end()
                if not keep_alive:
                    return _linger(connection)

    def drain(self) -> None:
        """Begins no more calls, and waits for those in flight."""
        with self._changed:
            self._draining = True
            self._changed.wait_for(lambda: not self._in_flight)

    def _begin(self) -> bool:
        with self._changed:
            if self._draining:
                return False
            self._in_flight += 1
            return True

    def _end(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify()

    def _exchange(self, line: bytes, stream: BinaryIO, connection: socket.socket) -> bool:
        """Answers the request that starts with `line`. Tells whether another may follow it."""
        head, keep_alive = None, False
        try:
            head = _read_head(line, stream)
            if head.method == b"GET" and head.path.startswith(OFFERS_PATH):
                _send_file(offers.take(head.path), connection)
                return False
            self._admit(head)
            request = _read_body(head.headers, stream, connection)
            keep_alive = head.keep_alive
            team = head.headers.get(b"x-listen-fire-team")
            status, body = (
                200,
                self._service.answer(request, team.decode("latin-1") if team else None),
            )
        except BadRequest as fault:
            status, body = 400, encode({"error": fault.code, "message": fault.message})
        except _Refusal as refusal:
            status, body = refusal.status, refusal.body
        except TimeoutError:
            message = f"the request stalled for {_SILENCE}s"
            status, body = 408, encode({"error": "timeout", "message": message})
        keep_alive = keep_alive and not self._draining
        sent = b"" if head and head.method == b"HEAD" else body
        connection.sendall(_response_head(status, len(body), keep_alive) + sent)
        return keep_alive

    def _admit(self, head: _Head) -> None:
        if self._token is not None:
            scheme, _, given = head.headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self._token):
                raise _Refusal(401, "unauthorized", "send the module's token as a bearer")
        if head.method != b"POST":
            raise _Refusal(405, "method_not_allowed", "send a request envelope with POST")


def _send_file(offer: Offer | None, connection: socket.socket) -> None:
    if offer is None:
        raise _Refusal(404, "not_found", "no file is on offer here; call resolveFileRef again")
    head = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % offer.size
    # A failure closes the connection short of its length, which is how the reader learns of it.
    with offer.content, suppress(OSError):
        connection.settimeout(SILENCE)
        connection.sendall(head)
        if offer.size:
            connection.sendfile(offer.content, count=offer.size)


def _read_head(line: bytes, stream: BinaryIO) -> _Head:
    start = _REQUEST_LINE.fullmatch(line)
    if not start:
        raise BadRequest("request", "expected HTTP/1.1")
    headers = _read_headers(stream)
    closes = b"close" in headers.get(b"connection", b"").lower()
    path = start[2].decode("latin-1").partition("?")[0]
    return _Head(start[1], path, headers, keep_alive=start[3] == b"1" and not closes)


def _read_headers(stream: BinaryIO) -> dict[bytes, bytes]:
    """A repeated header's values are joined, so two lengths make no length."""
    headers: dict[bytes, bytes] = {}
    for _ in range(_MOST_HEADERS + 1):
        line = stream.readline(_LONGEST_LINE)
        if line in _BLANK:
            return headers
        name, colon, value = line.partition(b":")
        if not colon or name != name.strip() or not line.endswith(b"\n"):
            raise BadRequest("headers", "one is malformed or too long")
        name, value = name.lower(), value.strip()
        headers[name] = headers[name] + b", " + value if name in headers else value
    raise BadRequest("headers", f"a request has at most {_MOST_HEADERS}")


def _read_body(headers: dict[bytes, bytes], stream: BinaryIO, connection: socket.socket) -> bytes:
    length, coding = headers.get(b"content-length", b"0"), headers.get(b"transfer-encoding")
    if not _LENGTH.fullmatch(length):
        raise BadRequest("content-length", "expected a whole number")
    if coding is not None and (coding.lower() != b"chunked" or b"content-length" in headers):
        raise BadRequest("transfer-encoding", "expected `chunked`, and no content-length")
    _require_fit(int(length))
    if headers.get(b"expect", b"").lower() == b"100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    return _read_chunks(stream) if coding else _read_exactly(stream, int(length))


def _read_chunks(stream: BinaryIO) -> bytes:
    body = bytearray()
    while chunk := _CHUNK_SIZE.fullmatch(stream.readline(_LONGEST_LINE)):
        size = int(chunk[1], 16)
        if not size:
            _read_headers(stream)
            return bytes(body)
        _require_fit(len(body) + size)
        body += _read_exactly(stream, size)
        if stream.readline(2) not in _BLANK:
            break
    raise BadRequest("body", "a chunk is malformed")


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise BadRequest("body", "it ends before its stated length")
    return data


def _require_fit(size: int) -> None:
    if size > _MOST_BODY:
        raise _Refusal(413, "payload_too_large", f"a request holds at most {_MOST_BODY_MIB} MiB")


def _response_head(status: int, length: int, keep_alive: bool) -> bytes:
    return b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n%b%b\r\n" % (
        status,
        HTTPStatus(status).phrase.encode(),
        length,
        _ADVICE.get(status, b""),
        b"" if keep_alive else b"connection: close\r\n",
    )


def _linger(connection: socket.socket) -> None:
    """Closing with a body unread would reset the connection before the caller read its refusal."""
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(_LINGER)
    deadline = time.monotonic() + _LINGER
    while time.monotonic() < deadline and connection.recv(1 << 16):
        pass
