"""Runs a module in a process of its own, on a copy of the kit that is started by path."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import unittest
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

KIT = Path(__file__).parent.parent / "lf_kit"
HEAD = "from lf_kit import *\nmodule = Module('m')\n"
TIMEOUT = 30


class ModuleTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        shutil.copytree(KIT, self.folder / "private/lf_kit")

    def start(self, command: list[str | Path], **env: str) -> None:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(
            command, cwd=self.folder, env={"LF_EXIT_WITH_PARENT": "1", **env}, text=True, **pipes
        )
        self.addCleanup(self.process.__exit__, None, None, None)
        self.addCleanup(self.process.kill)

    def spawn(self, source: str, name: str = "m.py", **env: str) -> None:
        (self.folder / name).write_text(source)
        runner = self.folder / "private/lf_kit/__main__.py"
        self.start([sys.executable, runner, self.folder / name], **env)

    def serve(self, source: str, name: str = "m.py", **env: str) -> None:
        self.spawn(HEAD + textwrap.dedent(source), name, **env)
        self.connect()

    def connect(self) -> None:
        """Waits for the `listening` line, then opens the connection that `post` uses."""
        line = self.process.stdout.readline() or self.fail(self.process.stderr.read())
        self.address = line.strip().removeprefix("listening ")
        self.connection = HTTPConnection("module")
        self.connection.auto_open = False
        self.connection.sock = self.open_socket()

    def open_socket(self) -> socket.socket:
        is_unix = self.address.startswith("unix:")
        client = socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET)
        self.addCleanup(client.close)
        client.settimeout(TIMEOUT)
        client.connect(self.address[5:] if is_unix else ("127.0.0.1", int(self.address)))
        return client

    def post(self, body: Any) -> tuple[int, Any]:
        self.connection.request("POST", "/", body)
        response = self.connection.getresponse()
        return response.status, json.loads(response.read(), parse_constant=self.fail)

    def call(self, method: str, params: object = None) -> Any:
        return self.post(json.dumps({"method": method, "params": params}))[1]
