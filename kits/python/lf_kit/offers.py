"""Offers files for the host to download. It sends no bearer, so an offer's path is the secret."""

import io
import os
import stat
import threading
import time
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from .errors import HttpError, InternalError

OFFERS_PATH = "/files/"
_OFFER_LIFETIME = 60


class Offer(NamedTuple):
    size: int
    content: BinaryIO
    expires: float


class Offers:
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
