"""The kit's HTTP client, against a mock host on a loopback port."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ModuleTest


class MockHost(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.server.connections.append(self.connection)
        self.wfile.write(b'HTTP/1.1 200 OK\r\ncontent-length: 17\r\n\r\n{"deleted": true}')

    def do_GET(self) -> None:
        """Sends four bytes, and states the length that the path gives."""
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\nfile" % int(self.path[1:]))


class Client(ModuleTest):
    def setUp(self) -> None:
        super().setUp()
        host = ThreadingHTTPServer(("127.0.0.1", 0), MockHost)
        self.connections = host.connections = []
        threading.Thread(target=host.serve_forever, args=[0.01]).start()
        self.addCleanup(host.server_close)
        self.addCleanup(host.shutdown)
        self.url = f"http://127.0.0.1:{host.server_port}"
        source = """
            module.method("delete")(lambda _, ctx: ctx.kv.delete("key"))
            module.method("read")(lambda url, ctx: ctx.read_file({"url": url}).decode())
        """
        self.serve(source, LF_KV_URL=self.url)

    def test_a_door_connection_is_reused_until_the_host_closes_it(self):
        for _ in range(2):
            self.assertIs(self.call("delete")["result"], True)
        self.assertIs(*self.connections)
        self.connections[0].shutdown(socket.SHUT_RDWR)
        self.assertIs(self.call("delete")["result"], True)
        self.assertIsNot(*self.connections[1:])

    def test_a_file_is_read_whole_or_not_at_all(self):
        self.assertEqual(self.call("read", f"{self.url}/4")["result"], "file")
        self.assertIn("it broke off", self.call("read", f"{self.url}/5")["error"]["message"])
