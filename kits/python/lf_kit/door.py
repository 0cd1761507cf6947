"""Calls to the host's doors: plain HTTP on loopback, on kept connections, never through a proxy."""

import select
import threading
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .errors import Failure
from .text import decode, encode

if TYPE_CHECKING:
    from http.client import HTTPConnection

# The host closes a connection after 10 s idle, so none is closed under a request.
_MOST_IDLE = 4
# Only for a host that hangs. One that waits for its store gives up first.
_TIMEOUT = 300


class Door:
    def __init__(self, name: str, url: str, bearer: str) -> None:
        self._name = name
        self._url = url
        self._bearer = bearer

    def ask(self, **request: object) -> Any:
        return decode(self.post(encode(request)))

    def post(self, body: bytes, timeout: float = _TIMEOUT) -> bytes:
        """Sends `body` once: after a broken connection, nobody knows whether it took effect."""
        from http.client import HTTPConnection, HTTPException

        url = urlsplit(self._url)
        if url.scheme != "http":
            raise self.failure("has a URL that does not start with `http://`", retryable=False)
        target = url._replace(scheme="", netloc="").geturl()
        headers = {"authorization": f"Bearer {self._bearer}", "content-type": "application/json"}
        connection = _pool.take(url.netloc) or HTTPConnection(url.netloc, timeout=timeout)
        try:
            if connection.sock:
                connection.sock.settimeout(timeout)
            connection.request("POST", target, body, headers)
            response = connection.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as cause:
            connection.close()
            raise self.failure(f"at {url.netloc} did not answer: {cause}") from cause
        if not response.will_close:
            _pool.keep(url.netloc, connection)
        if not 200 <= response.status < 300:
            problem = f"refused: {_reason(response.status, answer)}"
            raise self.failure(problem, retryable=response.status >= 500)
        return answer

    def failure(self, problem: str, *, retryable: bool = True) -> Failure:
        # Not the door's own word: as a code, `unauthorized` would blame the call's credential.
        return Failure(f"the {self._name} door {problem}", retryable=retryable)


def _reason(status: int, refusal: bytes) -> str:
    try:
        words = decode(refusal)
        said = ": ".join(filter(None, [words["error"], words.get("message")]))
        return said + "".join(f"; {it['path']}: {it['message']}" for it in words.get("issues", []))
    except (ValueError, TypeError, KeyError):
        return f"status {status}"


class _Pool:
    """Idle connections by address, each with the time it was last used, the latest last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[str, list[tuple[float, HTTPConnection]]] = {}

    def keep(self, address: str, connection: "HTTPConnection") -> None:
        with self._lock:
            self._idle.setdefault(address, []).append((time.monotonic(), connection))

    def take(self, address: str) -> "HTTPConnection | None":
        with self._lock:
            idle = self._idle.get(address, [])
            while idle and time.monotonic() - idle[0][0] >= _MOST_IDLE:
                idle.pop(0)[1].close()
            while idle:
                _, connection = idle.pop()
                if not _hung_up(connection):
                    return connection
                connection.close()
        return None


def _hung_up(connection: "HTTPConnection") -> bool:
    """An idle connection has nothing to read but its end."""
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))


_pool = _Pool()
