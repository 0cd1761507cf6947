"""Files, whose bytes move by URL: in from the host, and out to it.

The host sends no bearer for a file, so a URL is a secret, and no message repeats one.
"""

import io
import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, urlsplit

from .errors import Failure, HttpError

OFFERS_PATH = "/files/"
TRANSFER_TIMEOUT = 300
_LIFETIME = 60
_CHUNK = 256 << 10


@contextmanager
def download(file: Mapping[str, object]) -> Iterator[Iterator[bytes]]:
    """The chunks of the file, once its URL has answered well."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    url = urlsplit(str(file.get("url")))
    if url.scheme not in ("http", "https"):
        hint = "a host adds one in a field or an argument that is declared `file`"
        raise _unreadable(f"its ref has no http or https `url`; {hint}", retryable=False)
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(connect(url.netloc, timeout=TRANSFER_TIMEOUT)) as connection:
        try:
            connection.request("GET", url._replace(scheme="", netloc="").geturl())
            response = connection.getresponse()
        except (OSError, HTTPException) as cause:
            raise _unreadable(str(cause)) from None
        if not 200 <= response.status < 300:
            problem = f"its URL answered status {response.status}"
            raise _unreadable(problem, retryable=response.status >= 500)
        yield iter(lambda: response.read(_CHUNK), b"")
        # Read in chunks, a body that is cut short of its length only ends.
        if response.length:
            raise _unreadable("it broke off")


def _unreadable(problem: str, *, retryable: bool = True) -> Failure:
    return Failure(f"cannot read the file: {problem}", retryable=retryable)


class Offer(NamedTuple):
    size: int
    content: BinaryIO
    expires: float


class _Offers:
    def __init__(self) -> None:
        self._origin = ""
        self._lock = threading.Lock()
        self._by_path: dict[str, Offer] = {}

    def serve_at(self, address: str) -> None:
        """`address` is as the `listening` line spells it."""
        _, is_socket, path = address.partition("unix:")
        socket = quote(os.fsencode(path), safe="")
        self._origin = f"http+unix://{socket}" if is_socket else f"http://127.0.0.1:{address}"

    def add_bytes(self, data: bytes) -> str:
        return self._add(len(data), io.BytesIO(data))

    def add_file(self, path: str | os.PathLike[str]) -> str:
        try:
            # Before it is opened, which for a pipe would block.
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError("it is not a regular file")
            content = io.FileIO(path)
        except OSError as cause:
            raise Failure(f'cannot offer "{path}": {cause.strerror or cause}') from None
        return self._add(os.fstat(content.fileno()).st_size, content)

    def take(self, path: str) -> Offer:
        """Removes the offer at `path`. The caller must close its content."""
        with self._lock:
            self._sweep()
            if offer := self._by_path.pop(path, None):
                return offer
        raise HttpError(404, "not_found", "no file is on offer here; call resolveFileRef again")

    def _add(self, size: int, content: BinaryIO) -> str:
        if not self._origin:
            raise Failure("cannot offer a file: the module is not being served", retryable=False)
        path = OFFERS_PATH + os.urandom(16).hex()
        with self._lock:
            self._sweep()
            self._by_path[path] = Offer(size, content, time.monotonic() + _LIFETIME)
        return self._origin + path

    def _sweep(self) -> None:
        now = time.monotonic()
        for path in [path for path, offer in self._by_path.items() if offer.expires <= now]:
            self._by_path.pop(path).content.close()


offers = _Offers()
