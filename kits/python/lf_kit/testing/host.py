"""A host in memory, which routes each request to a door, a file or the fake provider."""

from collections.abc import Mapping
from io import BytesIO

from ..errors import Error
from ..host import Host
from ..response import Request, Response
from ..text import decode, encode
from .clock import Clock
from .doors import Doors
from .provider import FakeProvider

# No request is sent to this address. Only a door's name, which follows it, is read.
DOORS_URL = "http://host.invalid/api/public/adapter/test"


class _Answer(BytesIO):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(body)
        self.status = status
        self.length: int | None = None


class FakeHost(Host):
    def __init__(self, doors: Doors, provider: FakeProvider, clock: Clock, logs: list[str]) -> None:
        super().__init__({"LF_KV_URL": f"{DOORS_URL}/kv", "LF_BROWSER_URL": f"{DOORS_URL}/browser"})
        self.offers.serve_at("unix:/offers")
        self._doors = doors
        self._provider = provider
        self._clock = clock
        self._logs = logs
        self._files: dict[str, bytes] = {}

    def add_file(self, content: bytes) -> str:
        url = f"{DOORS_URL}/files/{len(self._files)}"
        self._files[url] = content
        return url

    def now(self) -> float:
        return self._clock.now()

    def log(self, line: str) -> None:
        self._logs.append(line)

    def request(
        self, url: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> _Answer:
        if body is None:
            return _Answer(200, self._files[url]) if url in self._files else _Answer(404, b"")
        try:
            return _Answer(200, encode(self._doors.answer(url.rpartition("/")[2], decode(body))))
        except Error as refusal:
            return _Answer(400, encode({"error": refusal.code, "message": refusal.message}))

    def fetch(self, request: Request) -> Response:
        return self._provider.fetch(request)
