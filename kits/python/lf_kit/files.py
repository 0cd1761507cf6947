"""Downloads files from the host, and offers files for the host to download.

The host sends no bearer for a file, so a file's URL is a secret that no message may contain.
"""

import io
import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, urlsplit

from . import client
from .errors import HttpError, InternalError

OFFERS_PATH = "/files/"
TRANSFER_TIMEOUT = 300
_OFFER_LIFETIME = 60
_CHUNK_BYTES = 256 << 10


@contextmanager
def download(file: Mapping[str, object]) -> Iterator[Iterator[bytes]]:
    """Yields an iterator over the file's chunks, once its URL has answered with a 2xx."""
    url = str(file.get("url"))
    if urlsplit(url).scheme not in ("http", "https"):
        hint = "a host adds one in a field or an argument that is declared `file`"
        raise _read_error(f"its ref has no http or https `url`; {hint}", retryable=False)
    with ExitStack() as stack:
        try:
            response = stack.enter_context(client.request(url, TRANSFER_TIMEOUT))
        except OSError as cause:
            raise _read_error(str(cause)) from None
        if not 200 <= response.status < 300:
            problem = f"its URL answered status {response.status}"
            raise _read_error(problem, retryable=response.status >= 500)
        yield iter(lambda: response.read(_CHUNK_BYTES), b"")
        # `read(size)` raises nothing when a body ends before its stated length.
        if response.length:
            raise _read_error("it broke off")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path`, or a link's target, if the block ends without error."""
    target = os.path.realpath(path)
    mode = os.stat(target).st_mode if os.path.exists(target) else stat.S_IFREG | 0o666
    if not stat.S_ISREG(mode):
        # A pipe or a device is written in place.
        with open(path, "wb") as out:
            yield out
        return
    temporary = os.path.join(os.path.dirname(target), f".lf{os.urandom(8).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode))
    try:
        with open(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


def _read_error(problem: str, *, retryable: bool = True) -> InternalError:
    return InternalError(f"cannot read the file: {problem}", retryable=retryable)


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
        """Takes the address in the format of the `listening` line."""
        _, is_socket, path = address.partition("unix:")
        socket = quote(os.fsencode(path), safe="")
        self._origin = f"http+unix://{socket}" if is_socket else f"http://127.0.0.1:{address}"

    def add_bytes(self, data: bytes) -> str:
        return self._add(len(data), io.BytesIO(data))

    def add_file(self, path: str | os.PathLike[str]) -> str:
        try:
            # Check before opening, because opening a pipe would block.
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError("it is not a regular file")
            content = io.FileIO(path)
        except OSError as cause:
            raise InternalError(f'cannot offer "{path}": {cause.strerror or cause}') from None
        return self._add(os.fstat(content.fileno()).st_size, content)

    def take(self, path: str) -> Offer:
        """Removes the offer at `path`. The caller must close its content."""
        with self._lock:
            self._remove_expired()
            if offer := self._by_path.pop(path, None):
                return offer
        raise HttpError(404, "not_found", "no file is on offer here; call resolveFileRef again")

    def _add(self, size: int, content: BinaryIO) -> str:
        if not self._origin:
            message = "cannot offer a file: the module is not being served"
            raise InternalError(message, retryable=False)
        path = OFFERS_PATH + os.urandom(16).hex()
        with self._lock:
            self._remove_expired()
            self._by_path[path] = Offer(size, content, time.monotonic() + _OFFER_LIFETIME)
        return self._origin + path

    def _remove_expired(self) -> None:
        now = time.monotonic()
        for path in [path for path, offer in self._by_path.items() if offer.expires <= now]:
            self._by_path.pop(path).content.close()


offers = _Offers()
