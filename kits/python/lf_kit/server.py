"""The module's HTTP server: checks each request, then passes its body to the service."""

import hmac
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from http.client import HTTPException, parse_headers
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase, BufferedReader
from socketserver import BaseServer, ThreadingMixIn
from typing import Any, cast

from .errors import BadRequest, HttpError
from .files import TRANSFER_TIMEOUT
from .offers import OFFERS_PATH
from .service import Service
from .text import encode

# Large enough for the base64 of a 128 MiB file.
_MAX_BODY_MIB = 172
_MAX_LINE_BYTES = 64 << 10
_LINGER_TIMEOUT = 2
# `lf`, or a proxy in front, drops an idle connection sooner, so none is closed under a request.
_KEEP_ALIVE = 620
# The `wbits` with which zlib reads each encoding. Some senders name their character set instead.
_ENCODINGS = {"": None, "identity": None, "utf-8": None, "gzip": 31, "x-gzip": 31, "deflate": 15}
_UNPACK_STEP_BYTES = 16 << 10
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(;.*)?\r?\n")
_BLANK_LINES = (b"\r\n", b"\n")
_STATUS_HEADERS = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "POST"}}


class Server(ThreadingMixIn, BaseServer):
    """Serves each connection given to `process_request` on a thread, and counts the requests."""

    daemon_threads = True

    def __init__(self, service: Service, token: bytes | None) -> None:
        super().__init__(("", 0), RequestHandler)
        self.service = service
        self.token = token
        self.draining = False
        self._in_flight = 0
        self._changed = threading.Condition()

    def close_request(self, request: Any) -> None:
        request.close()

    def begin_request(self) -> bool:
        with self._changed:
            if not self.draining:
                self._in_flight += 1
            return not self.draining

    def end_request(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify()

    def drain(self) -> None:
        """Refuses new requests, and waits for those in flight."""
        with self._changed:
            self.draining = True
            self._changed.wait_for(lambda: not self._in_flight)


class RequestHandler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    # Bounds each read and write of a request, and the wait for a connection's first request.
    timeout = 30

    def handle(self) -> None:
        """Replaces the inherited loop, which cannot drain, send a 408 or send a 405."""
        with suppress(OSError):
            if self.connection.family != socket.AF_UNIX:
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.close_connection = False
            while not self.close_connection:
                self.raw_requestline = self.rfile.readline(_MAX_LINE_BYTES)
                if self.raw_requestline in _BLANK_LINES:
                    continue
                if not self.raw_requestline or not self.server.begin_request():
                    return
                try:
                    self._respond()
                finally:
                    self.server.end_request()
                if not self.close_connection:
                    self._wait_for_request()
            self._linger()

    def _wait_for_request(self) -> None:
        self.connection.settimeout(_KEEP_ALIVE)
        cast(BufferedReader, self.rfile).peek(1)
        self.connection.settimeout(self.timeout)

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """`parse_request` calls this. The inherited method would log, and answer in HTML."""
        raise BadRequest("request", explain or "expected HTTP/1.1")

    def handle_expect_100(self) -> bool:
        """Sends nothing yet: `_read_body` does, once the token and the length are accepted."""
        return True

    def _respond(self) -> None:
        keep_alive = False
        try:
            self._parse_head()
            if self.command == "GET" and self.path.startswith(OFFERS_PATH):
                return self._send_offer()
            self._check_token_and_method()
            request = self._read_body()
            closes = "close" in self._header("connection").lower()
            keep_alive = self.request_version == "HTTP/1.1" and not closes
            team = self._header("x-listen-fire-team") or None
            status, body = 200, self.server.service.answer(request, team)
        except (BadRequest, HttpError) as error:
            status = error.status if isinstance(error, HttpError) else 400
            body = encode({"error": error.code, "message": error.message})
        except TimeoutError:
            message = f"the request stalled for {self.timeout}s"
            status, body = 408, encode({"error": "timeout", "message": message})
        headers = {"content-type": "application/json", **_STATUS_HEADERS.get(status, {})}
        self._send_head(status, len(body), headers, keep_alive and not self.server.draining)
        if self.command != "HEAD":
            self.wfile.write(body)

    def _parse_head(self) -> None:
        """Also refuses what `parse_request` tolerates: HTTP/0.9, and broken or folded headers."""
        if not self.parse_request() or self.request_version not in ("HTTP/1.0", "HTTP/1.1"):
            raise BadRequest("request", "expected HTTP/1.1")
        if self.headers.defects or any("\n" in value for value in self.headers.values()):
            raise BadRequest("headers", "one is malformed")

    def _header(self, name: str, default: str = "") -> str:
        """Joins a repeated header's values, so that two lengths or two tokens are invalid."""
        return ", ".join(value.strip(" \t") for value in self.headers.get_all(name, [default]))

    def _check_token_and_method(self) -> None:
        if (token := self.server.token) is not None:
            scheme, _, given = self._header("authorization").encode("latin-1").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, token):
                raise HttpError(401, "unauthorized", "send the module's token as a bearer")
        if self.command != "POST":
            raise HttpError(405, "method_not_allowed", "send a request envelope with POST")

    def _read_body(self) -> bytes:
        length, chunked = self._header("content-length", "0"), "transfer-encoding" in self.headers
        if not re.fullmatch("[0-9]{1,30}", length):
            raise BadRequest("content-length", "expected a whole number")
        coding = self._header("transfer-encoding").lower()
        if chunked and (coding != "chunked" or "content-length" in self.headers):
            raise BadRequest("transfer-encoding", "expected `chunked`, and no content-length")
        encoding = self._header("content-encoding").lower()
        if encoding not in _ENCODINGS:
            advice = "use gzip, deflate or none"
            message = f'the body\'s content-encoding is "{encoding}"; {advice}'
            raise HttpError(415, "unsupported_encoding", message)
        _check_size(int(length))
        if self._header("expect").lower() == "100-continue":
            super().handle_expect_100()
        body = read_chunks(self.rfile) if chunked else _read_exactly(self.rfile, int(length))
        wbits = _ENCODINGS[encoding]
        return body if wbits is None else _unpack(body, wbits)

    def _send_head(self, status: int, size: int, headers: dict[str, str], keep_alive: bool) -> None:
        # The base class sends no head if it took a malformed request for HTTP/0.9.
        self.request_version, self.close_connection = self.protocol_version, not keep_alive
        self.send_response_only(status)
        closing = {} if keep_alive else {"connection": "close"}
        for name, value in {**headers, "content-length": str(size), **closing}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_offer(self) -> None:
        offer = self.server.service.host.offers.take(self.path.partition("?")[0])
        # After a failure, the caller sees the connection close before the stated length.
        with offer.content, suppress(OSError):
            self.connection.settimeout(TRANSFER_TIMEOUT)
            self._send_head(200, offer.size, {}, keep_alive=False)
            if offer.size:
                self.connection.sendfile(offer.content, count=offer.size)

    def _linger(self) -> None:
        """Discards unread input, which would reset the connection before the response is read."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_TIMEOUT)
        deadline = time.monotonic() + _LINGER_TIMEOUT
        while time.monotonic() < deadline and self.connection.recv(1 << 16):
            pass


def read_chunks(stream: BufferedIOBase) -> bytes:
    """The standard library decodes chunks only in responses."""
    body = bytearray()
    with suppress(HTTPException):
        while chunk := _CHUNK_SIZE.fullmatch(stream.readline(_MAX_LINE_BYTES)):
            if not (size := int(chunk[1], 16)):
                parse_headers(stream)  # Discards the trailers.
                return bytes(body)
            _check_size(len(body) + size)
            body += _read_exactly(stream, size)
            if stream.readline(2) not in _BLANK_LINES:
                break
    raise BadRequest("body", "a chunk is malformed")


def _read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise BadRequest("body", "it ends before its stated length")
    return data


def _unpack(packed: bytes, wbits: int) -> bytes:
    """Unpacks in small steps, to check the size as it grows. gzip may hold several members."""
    body, decoder = bytearray(), zlib.decompressobj(wbits)
    with suppress(zlib.error):
        for start in range(0, len(packed), _UNPACK_STEP_BYTES):
            step = packed[start : start + _UNPACK_STEP_BYTES]
            while step:
                decoder = zlib.decompressobj(wbits) if decoder.eof else decoder
                body += decoder.decompress(step)
                _check_size(len(body))
                step = decoder.unused_data
        if decoder.eof:
            return bytes(body)
    raise BadRequest("body", "it is not packed as its content-encoding says")


def _check_size(size: int) -> None:
    if size > _MAX_BODY_MIB << 20:
        raise HttpError(413, "payload_too_large", f"a request holds at most {_MAX_BODY_MIB} MiB")
