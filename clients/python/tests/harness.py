"""A real host, and a server that answers as a test scripts it."""

import os
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

LF = os.environ.get("LF", Path(__file__).resolve().parents[3] / "target/debug/lf")
TIMEOUT = 60
CONFIG = """
externals: externals
listen: 127.0.0.1:0
maxFileSize: 4MiB
listens:
  welcome: {module: acme_crm, events: [company.created]}
"""
TLS = "tls: {cert: cert.pem, key: key.pem}"
CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
    -subj /CN=lf -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"""

for name in [name for name in os.environ if name.startswith("LF_")]:
    del os.environ[name]


class Host:
    """A project from `lf init`, running until its test class is done."""

    def __init__(self, test_class, *, tls=False):
        folder = tempfile.TemporaryDirectory()
        test_class.addClassCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.lf("init")
        (self.folder / "lf.yaml").write_text(CONFIG + (TLS if tls else ""))
        if tls:
            subprocess.run(CERTIFY.split(), cwd=self.folder, capture_output=True, check=True)
        self.lf("up", "-d")
        test_class.addClassCleanup(self.lf, "down")

    def lf(self, *arguments):
        environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        options = {"cwd": self.folder, "env": environment, "timeout": TIMEOUT}
        subprocess.run([LF, *arguments], capture_output=True, check=True, **options)


class Server:
    """Gives each request the next of `answers`. It closes the connection after the last one."""

    def __init__(self, test, *answers):
        self.requests = []
        self._answers = answers
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(TIMEOUT)
        self.url = f"http://localhost:{self._listener.getsockname()[1]}"
        thread = threading.Thread(target=self._serve)
        thread.start()
        test.addCleanup(thread.join)

    def _serve(self):
        with self._listener, self._listener.accept()[0] as peer:
            peer.settimeout(TIMEOUT)
            for answer in self._answers:
                self.requests.append(peer.recv(1 << 16))
                answer(peer) if callable(answer) else peer.sendall(answer)
