"""Downloads files from the host.

The host sends no bearer for a file, so a file's URL is a secret that no message may contain.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO
from urllib.parse import urlsplit

from .errors import InternalError
from .event_loop import refuse_to_block
from .host import Host

TRANSFER_TIMEOUT = 300
_CHUNK_BYTES = 256 << 10


@contextmanager
def download(host: Host, file: Mapping[str, object]) -> Iterator[Iterator[bytes]]:
    """Yields an iterator over the file's chunks, once its URL has answered with a 2xx."""
    refuse_to_block()
    url = str(file.get("url"))
    if urlsplit(url).scheme not in ("http", "https"):
        hint = "a host adds one in a field or an argument that is declared `file`"
        raise _read_error(f"its ref has no http or https `url`; {hint}", retryable=False)
    with ExitStack() as stack:
        try:
            response = stack.enter_context(host.request(url, TRANSFER_TIMEOUT))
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
