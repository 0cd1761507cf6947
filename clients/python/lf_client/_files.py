"""Streams a file to the host, and the bytes behind a ref from it."""

import mimetypes
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

from ._connection import CHUNK_BYTES, Connection, Head
from ._request import Request, header_value
from ._runtime import Runtime
from ._transport import Transport
from .errors import CutError
from .types import FileRef, StoredFile

_ROUTE = "/v1/files"


@runtime_checkable
class _Readable(Protocol):
    def read(self, size: int, /) -> object: ...


Source: TypeAlias = (
    bytes | bytearray | os.PathLike[str] | _Readable | Iterable[bytes] | AsyncIterable[bytes]
)


class AsyncFileStream:
    """A file's bytes, fetched as fast as they are read. Iterating over it gives chunks.

    A file that stops short raises `CutError`.
    """

    def __init__(self, connection: Connection, head: Head) -> None:
        self.content_type = head.headers.get("content-type")
        self.size = head.length
        self._connection = connection
        self._chunks = connection.read_body(head)
        self._unread = b""
        self._is_open = True
        self._has_ended = False

    async def read(self, size: int = -1) -> bytes:
        """Up to `size` bytes, or all that are left. It is empty only at the file's end."""
        if size < 0:
            return b"".join([chunk async for chunk in self])
        chunk = await anext(self, b"")
        self._unread = chunk[size:]
        return chunk[:size]

    def close(self) -> None:
        self._is_open = False
        self._connection.close()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk, self._unread = self._unread, b""
        if not (chunk or self._has_ended):
            chunk = await self._fetch()
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def __aenter__(self) -> "AsyncFileStream":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _fetch(self) -> bytes:
        # A read that failed or was cancelled has ended `_chunks`, which must not pass for the end.
        if not self._is_open:
            raise CutError("the file was closed before its end")
        chunk = b""
        try:
            chunk = await anext(self._chunks, b"")
            self._has_ended = not chunk
            return chunk
        except OSError as error:
            raise CutError("the file was cut short; `lf logs` may say why") from error
        finally:
            if not chunk:
                self.close()


class AsyncFiles:
    """The files that the host stores, and those that it fetches for its modules."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def upload(
        self,
        source: Source,
        *,
        name: str | None = None,
        content_type: str | None = None,
        size: int | None = None,
    ) -> FileRef:
        """Stores bytes, a `Path`, a binary file or an iterable of chunks, in constant memory.

        Only a path needs no `name`. By default the name's extension gives `content_type`. With a
        `size`, a file that is too large is refused unread. If the source fails, this raises its
        error and stores nothing.
        """
        if isinstance(source, os.PathLike):
            path = Path(source)
            with await self._transport.runtime.offload(partial(path.open, "rb")) as file:
                status = os.fstat(file.fileno())
                size = status.st_size if stat.S_ISREG(status.st_mode) else size
                name = name or path.name
                return await self.upload(file, name=name, content_type=content_type, size=size)
        if isinstance(source, str):
            raise TypeError("`upload` takes Path(text) for a file, or text.encode() for content")
        if name is None:
            raise TypeError("`upload` needs a `name` for anything but a Path")
        size = len(source) if isinstance(source, bytes | bytearray) else size
        chunks = _chunks_of(self._transport.runtime, source)
        checked = chunks if size is None else _exactly(size, chunks)
        # A request of length 0 would be whole before its source had been read.
        body = checked if size else _chunked(checked)
        framing = {"content-length": f"{size:d}"} if size else {"transfer-encoding": "chunked"}
        media_type = header_value(content_type or _type_of(name), "`content_type`")
        headers = {"content-type": media_type, **framing}
        async with aclosing(chunks), aclosing(checked), aclosing(body):
            request = Request("POST", _ROUTE, None, {"name": name}, headers, body)
            ref: FileRef = await self._transport.send(request)
        return ref

    async def open(self, ref: FileRef) -> AsyncFileStream:
        """Opens a ref, whether the file is stored, a module's, or at a public HTTPS URL."""
        return await download(self._transport, {"ref": ref})

    def list(self) -> AsyncGenerator[StoredFile, None]:
        """Every stored file, in no particular order."""
        return self._transport.paginate(_ROUTE, "files", {})

    async def delete(self, ref: FileRef) -> None:
        """Deletes a stored file. One that is not there is refused with status 404."""
        await self._transport.send(Request("POST", f"{_ROUTE}/delete", {"ref": ref}))


async def download(transport: Transport, body: Mapping[str, object]) -> AsyncFileStream:
    connection, head = await transport.open(Request("POST", f"{_ROUTE}/open", body))
    if head.status != 200:
        raise (await transport.read_answer(connection, head)).error()
    return AsyncFileStream(connection, head)


def _type_of(name: str) -> str:
    # The type of `notes.txt.gz` is not that of the text within it.
    media_type, encoding = mimetypes.guess_type(f"file{''.join(Path(name).suffixes)}")
    return media_type if media_type and not encoding else "application/octet-stream"


async def _chunks_of(runtime: Runtime, source: object) -> AsyncGenerator[bytes, None]:
    """Yields no empty chunk, since that would end the request's body."""
    if isinstance(source, bytes | bytearray):
        for start in range(0, len(source), CHUNK_BYTES):
            yield bytes(source[start : start + CHUNK_BYTES])
    elif isinstance(source, _Readable):
        # `read` may block, or be a coroutine.
        read = partial(runtime.offload, partial(source.read, CHUNK_BYTES))
        while chunk := _checked(await runtime.outcome(await read())):
            yield chunk
    elif isinstance(source, AsyncIterable):
        async for item in source:
            if chunk := _checked(item):
                yield chunk
    elif isinstance(source, Iterable):
        items = filter(None, map(_checked, source))
        while chunk := await runtime.offload(lambda: next(items, b"")):
            yield chunk
    else:
        raise TypeError(f"`upload` cannot read a {type(source).__name__}")


def _checked(chunk: object) -> bytes:
    if not isinstance(chunk, bytes | bytearray | memoryview):
        raise TypeError(f'`upload` takes bytes, not {type(chunk).__name__}; open a file with "rb"')
    return bytes(chunk)


async def _chunked(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    async for chunk in chunks:
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"


async def _exactly(size: int, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Fails unless there are `size` bytes.

    The last chunk is held back until that is known, since the host stores a file as soon as it has
    the announced length.
    """
    count, last = 0, b""
    async for chunk in chunks:
        count += len(chunk)
        if count > size:
            break
        if count == size:
            last = chunk
        else:
            yield chunk
    if count != size:
        raise ValueError(f"the file to upload does not have the {size} bytes that were announced")
    if last:
        yield last
