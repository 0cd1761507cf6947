"""Serves a fake provider on loopback, for an HTTP client that the kit does not control."""

from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from ..event_loop import spawn
from ..server import read_chunks
from .provider import Provider, SentRequest


class LoopbackServer(ThreadingTCPServer):
    """If the provider raises, its trace goes to stderr and the connection breaks."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, provider: Provider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        spawn(self._serve)

    def _serve(self) -> None:
        with self:
            self.serve_forever()


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name: str) -> Callable[[], None]:
        """The base class looks for `do_GET` and the like, and a provider may have any method."""
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        if "transfer-encoding" in headers:
            body = read_chunks(self.rfile)
        else:
            body = self.rfile.read(int(headers.get("content-length", 0)))
        url = self.server.url + self.path
        reply = self.server.provider(SentRequest(self.command, url, headers, body))
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)
