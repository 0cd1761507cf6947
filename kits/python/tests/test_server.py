"""The kit's HTTP server, driven with raw bytes over a TCP socket and over a Unix socket."""

import json
import socket
from contextlib import suppress
from http.client import parse_headers
from typing import Any, ClassVar

from harness import TIMEOUT, ModuleTest

# `hold` reports its progress on stdout, and waits for the test to open the FIFO `release`.
MODULE = """
    import os
    os.mkfifo("release")
    module.method("echo")(lambda params, _: params)
    module.method("team")(lambda _, ctx: ctx.team)
    module.method("offer")(lambda text, ctx: ctx.offer_bytes(text.encode()))
    @module.method("hold")
    def hold(*_):
        print("started", flush=True)
        open("release").close()
        print("finished", flush=True)
        return "released"
"""
ECHO = b'{"method": "echo", "params": 7}'
CHUNKED = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
MAX_BODY = 172 << 20


def post(body: bytes = ECHO, headers: bytes = b"", version: bytes = b"1.1") -> bytes:
    head = b"POST / HTTP/%b\r\n%bContent-Length: %d\r\n\r\n" % (version, headers, len(body))
    return head + body


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.stream = connection.makefile("rb")

    def read_head(self) -> int:
        version, status, _ = self.stream.readline().split(b" ", 2)
        assert version == b"HTTP/1.1", version
        self.headers = parse_headers(self.stream)
        return int(status)

    def read_response(self) -> tuple[int, Any]:
        status = self.read_head()
        assert self.headers["content-type"] == "application/json", self.headers
        return status, json.loads(self.stream.read(int(self.headers["content-length"])))


class OverTcp(ModuleTest):
    env: ClassVar[dict[str, str]] = {}

    def serve(self, source: str = "", **env: str) -> None:
        super().serve(MODULE + source, **self.env, **env)

    def tearDown(self) -> None:
        """No request, however malformed, may write to the module's log."""
        self.process.terminate()
        self.process.wait(TIMEOUT)
        self.assertEqual(self.process.stderr.read(), "")

    def send(self, data: bytes) -> Client:
        client = Client(self.open_socket())
        self.addCleanup(client.stream.close)
        client.socket.sendall(data)
        return client

    def assert_echoed(self, client: Client) -> None:
        self.assertEqual(client.read_response(), (200, {"ok": True, "result": 7}))

    def assert_refused(self, client: Client, status: int, code: str) -> None:
        actual, body = client.read_response()
        self.assertEqual((actual, body["error"]), (status, code))
        self.assertEqual(client.headers["connection"], "close")
        self.assertEqual(client.stream.read(), b"")

    def hold(self) -> Client:
        client = self.send(post(b'{"method": "hold"}'))
        self.assertEqual(self.process.stdout.readline(), "started\n")
        return client

    def release(self) -> None:
        (self.folder / "release").write_text("")
        self.assertEqual(self.process.stdout.readline(), "finished\n")

    def stop_accepting(self) -> None:
        """Sends SIGTERM, and returns once the module has closed a connection because of it."""
        self.process.terminate()
        with suppress(ConnectionError):
            while self.connection.sock:
                self.call("echo")

    def test_pipelined_requests_share_a_connection(self):
        self.serve()
        client = self.send(post() + b"\r\n" + post() + post())
        for _ in range(3):
            self.assert_echoed(client)

    def test_a_caller_may_ask_to_close(self):
        self.serve()
        for request in [post(headers=b"Connection: TE, Close\r\n"), post(version=b"1.0")]:
            client = self.send(request)
            self.assert_echoed(client)
            self.assertEqual(client.stream.read(), b"")

    def test_a_body_that_is_no_envelope_keeps_the_connection(self):
        self.serve()
        client = self.send(post(b"[]") + post())
        self.assertEqual(client.read_response()[0], 400)
        self.assert_echoed(client)

    def test_the_team_header_reaches_the_handler(self):
        self.serve()
        client = self.send(post(b'{"method": "team"}', b"X-Listen-Fire-Team:  blue \r\n"))
        self.assertEqual(client.read_response()[1]["result"], "blue")

    def test_the_token_is_checked_before_the_method_and_the_body(self):
        self.serve(MODULE_TOKEN="sécret")
        right = "Authorization: bearer sécret\r\n".encode()
        for headers in [b"", right.replace(b"cret", b"cre"), right.replace(b"bearer", b"Basic")]:
            for method in [b"POST", b"PURGE"]:
                expect = b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n"
                client = self.send(method + b" / HTTP/1.1\r\n" + headers + expect)
                self.assert_refused(client, 401, "unauthorized")
                self.assertEqual(client.headers["www-authenticate"], "Bearer")
        self.assert_refused(self.send(post(headers=right * 2)), 401, "unauthorized")
        self.assert_echoed(self.send(post(headers=right)))

    def test_only_post_is_allowed(self):
        self.serve()
        for method in [b"GET", b"PUT", b"PURGE"]:
            client = self.send(method + b" / HTTP/1.1\r\n\r\n")
            self.assert_refused(client, 405, "method_not_allowed")
            self.assertEqual(client.headers["allow"], "POST")
        client = self.send(b"HEAD / HTTP/1.1\r\n\r\n")
        self.assertEqual((client.read_head(), client.stream.read()), (405, b""))

    def test_a_caller_that_expects_100_is_told_to_continue(self):
        self.serve()
        client = self.send(post(headers=b"Expect: 100-continue\r\n").removesuffix(ECHO))
        self.assertEqual(client.read_head(), 100)
        client.socket.sendall(ECHO)
        self.assert_echoed(client)

    def test_chunks_may_have_extensions_and_trailers(self):
        self.serve()
        chunks = b"%X;a=b\r\n%b\r\n0\r\nX-Sum: 1\r\n\r\n" % (len(ECHO), ECHO)
        client = self.send(CHUNKED + chunks + post())
        self.assert_echoed(client)
        self.assert_echoed(client)

    def test_an_oversized_body_is_refused_before_it_is_read(self):
        self.serve()
        for request in [
            b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
            % (MAX_BODY + 1),
            CHUNKED + b"1\r\na\r\n%x\r\n" % MAX_BODY,
        ]:
            self.assert_refused(self.send(request), 413, "payload_too_large")

    def test_a_refusal_reaches_a_caller_that_is_still_sending(self):
        self.serve(MODULE_TOKEN="secret")
        self.assert_refused(self.send(post(b" " * (8 << 20))), 401, "unauthorized")

    def test_malformed_requests_are_refused_in_json(self):
        self.serve()
        for request in [
            b"nonsense\r\n\r\n",
            b"GET /\r\n\r\n",
            b"POST /" + b"a" * 70_000 + b" HTTP/1.1\r\n\r\n",
            post(version=b"0.9"),
            post(version=b"2.0"),
            post(headers=b"no colon\r\n"),
            post(headers=b"Name : value\r\n"),
            post(headers=b"Name: value\r\n folded\r\n"),
            post(headers=b"Name: " + b"a" * 70_000 + b"\r\n"),
            post(headers=b"Name: value\r\n" * 101),
            post(headers=b"Content-Length: %d\r\n" % len(ECHO)),
            post(headers=b"Transfer-Encoding: chunked\r\n"),
            post()[:-1],
            b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
            CHUNKED.replace(b"chunked", b"gzip"),
            CHUNKED + b"-1\r\n",
            CHUNKED + b"1\r\nabc\r\n0\r\n\r\n",
            CHUNKED + b"0\r\n" + b"Name: value\r\n" * 101,
        ]:
            with self.subTest(request[:70]):
                client = self.send(request)
                client.socket.shutdown(socket.SHUT_WR)
                self.assert_refused(client, 400, "bad_request")

    def test_a_stalled_request_gets_408_and_an_idle_connection_is_closed(self):
        self.serve("""
    from lf_kit.server import RequestHandler
    RequestHandler.timeout = 0.5
""")
        idle, *stalled = map(self.send, [b"", post()[:20], post()[:-1]])
        for client in stalled:
            self.assert_refused(client, 408, "timeout")
        self.assertEqual(idle.stream.read(), b"")

    def test_an_offer_is_served_once(self):
        self.serve()
        for text in ["bytes", ""]:
            name = self.call("offer", text)["result"].rpartition("/")[2]
            request = b"GET /files/%b?a=b HTTP/1.1\r\n\r\n" % name.encode()
            client = self.send(request)
            self.assertEqual((client.read_head(), client.stream.read()), (200, text.encode()))
            self.assertEqual(client.headers["content-length"], str(len(text)))
            self.assert_refused(self.send(request), 404, "not_found")

    def test_a_stop_lets_a_call_finish_and_waits_for_no_idle_connection(self):
        self.serve()
        self.open_socket()
        client = self.hold()
        self.stop_accepting()
        self.release()
        self.assertEqual(client.read_response()[1]["result"], "released")
        self.assertEqual(client.headers["connection"], "close")
        self.assertEqual(self.process.wait(TIMEOUT), 0)

    def test_a_second_signal_does_not_wait(self):
        self.serve()
        self.hold()
        self.stop_accepting()
        self.process.terminate()
        self.assertEqual(self.process.wait(TIMEOUT), 0)

    def test_a_call_finishes_after_its_caller_has_left(self):
        self.serve()
        self.hold().socket.shutdown(socket.SHUT_RDWR)
        self.stop_accepting()
        self.release()
        self.assertEqual(self.process.wait(TIMEOUT), 0)


class OverUnixSocket(OverTcp):
    env: ClassVar[dict[str, str]] = {"MODULE_SOCKET": "module.sock"}

    def open_socket(self) -> socket.socket:
        self.address = f"unix:{self.folder / 'module.sock'}"
        return super().open_socket()
