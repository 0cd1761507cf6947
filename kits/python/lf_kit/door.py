"""Calls to the host's doors: plain HTTP on loopback, on kept connections, never through a proxy."""

import os
import select
import threading
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .errors import Error, Failure
from .text import decode, encode

if TYPE_CHECKING:
    from http.client import HTTPConnection

# The host closes a connection after 10 s idle, so none is closed under a request.
_MOST_IDLE = 4
# Only for a host that hangs. One that waits for its store gives up first.
_TIMEOUT = 300
SLOT_TIMEOUT = 3600
"""The same for a slot, whose work can take minutes."""
_DOORS = "/api/public/adapter/"
# Refusals that are the error's code, for a handler to recover from.
_OWN_CODES = ("browser_slot_empty", "ocr_slot_empty", "unsupported_type")


def host_doors(declared: str) -> str | None:
    """What the URLs of the host's doors start with, if there is a host.

    The kv door's has the install's name. A host that gives none knows the module as `declared`.
    """
    kv, host = os.environ.get("LF_KV_URL", ""), os.environ.get("LF_HOST_URL")
    if _DOORS in kv and kv.endswith("/kv"):
        return kv.removesuffix("/kv")
    return host.rstrip("/") + _DOORS + declared if host else None


def host_door(declared: str, name: str, purpose: str) -> "Door":
    if doors := host_doors(declared):
        return Door(name, f"{doors}/{name}", os.environ.get("LF_HOST_TOKEN", ""))
    message = f"no host to {purpose}: LF_HOST_URL is not set; run the module under `lf up`"
    raise Error("host_unavailable", message)


class Door:
    def __init__(self, name: str, url: str, bearer: str) -> None:
        self._name = name
        self._url = url
        self._bearer = bearer

    def ask(self, **request: object) -> Any:
        return decode(self.post(encode(request)))

    def post(self, body: bytes, timeout: float = _TIMEOUT) -> bytes:
        return self.check(*self.send(body, timeout))

    def send(self, body: bytes, timeout: float) -> tuple[int, bytes]:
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
        return response.status, answer

    def check(self, status: int, answer: bytes) -> bytes:
        """Gives `answer`, unless it is a refusal."""
        if 200 <= status < 300:
            return answer
        said, words = _reason(status, answer)
        error = self.failure(f"refused: {said}", retryable=status >= 500)
        match words:
            case {"error": code} if code in _OWN_CODES:
                raise Error(code, error.message)
            case {"retryAfter": int(seconds) | float(seconds)} if seconds >= 0:
                error.retryable, error.retry_after = True, seconds
            case {"retryable": bool(retryable)}:
                error.retryable = retryable
        raise error

    def failure(self, problem: str, *, retryable: bool = True) -> Failure:
        # Not the door's own word: as a code, `unauthorized` would blame the call's credential.
        return Failure(f"the {self._name} door {problem}", retryable=retryable)


def _reason(status: int, refusal: bytes) -> tuple[str, object]:
    """A refusal as text, and as JSON if it is any."""
    try:
        words = decode(refusal)
        said = ": ".join(filter(None, [words["error"], words.get("message")]))
        said += "".join(f"; {it['path']}: {it['message']}" for it in words.get("issues", []))
        return said, words
    except (ValueError, TypeError, KeyError):
        return f"status {status}", None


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
