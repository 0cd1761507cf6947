"""The blocking client. Each class holds its async namesake, whose transport waits on `Threads`."""

import functools
import inspect
import io
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from ._address import StrPath
from ._awaits import AsyncAwaits
from ._claims import DEFAULT_LEASE
from ._client import AsyncClient, AsyncConnections, AsyncRuns, BaseClient
from ._connection import CHUNK_BYTES
from ._consumer import Consumer, ErrorHandler, Handler
from ._files import AsyncFiles, AsyncFileStream
from ._kv import AsyncKv
from ._listens import AsyncListen, AsyncListens
from ._module import AsyncModule
from ._runtime import NEEDS_ASYNC, Threads, run
from ._transport import Transport
from .types import Duration, FileRef

if TYPE_CHECKING:
    from typing_extensions import Buffer

P = ParamSpec("P")
T = TypeVar("T")
Inner = TypeVar("Inner")


class _Facade(Generic[Inner]):
    def __init__(self, inner: Inner) -> None:
        self._inner = inner


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def block(self: _Facade[object], /, *args: P.args, **keywords: P.kwargs) -> T:
        return run(method(self._inner, *args, **keywords))

    return block


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: _Facade[object], /, *args: P.args, **keywords: P.kwargs) -> Iterator[T]:
        return _items_of(method(self._inner, *args, **keywords))

    return iterate


def _items_of(items: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        while True:
            yield run(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        run(items.aclose())


class _RawFile(io.RawIOBase):
    def __init__(self, stream: AsyncFileStream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "Buffer", /) -> int:
        view = memoryview(buffer).cast("B")
        chunk = run(self._stream.read(len(view)))
        view[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return run(self._stream.read())

    def close(self) -> None:
        self._stream.close()
        super().close()


class FileStream(io.BufferedReader):
    """A binary file whose bytes are fetched as fast as they are read.

    A file that stops short raises `CutError`.
    """

    def __init__(self, stream: AsyncFileStream) -> None:
        super().__init__(_RawFile(stream), CHUNK_BYTES)
        self.content_type = stream.content_type
        self.size = stream.size


class Files(_Facade[AsyncFiles]):
    """The files that the host stores, and those that it fetches for its modules."""

    upload = _blocking(AsyncFiles.upload)
    list = _iterating(AsyncFiles.list)
    delete = _blocking(AsyncFiles.delete)

    def open(self, ref: FileRef) -> FileStream:
        """Opens a ref, whether the file is stored, a module's, or at a public HTTPS URL."""
        return FileStream(run(self._inner.open(ref)))


class Kv(_Facade[AsyncKv]):
    """The state that a module keeps in `ctx.kv`. A write is on disk when it returns."""

    get = _blocking(AsyncKv.get)
    set = _blocking(AsyncKv.set)
    delete = _blocking(AsyncKv.delete)
    list = _iterating(AsyncKv.list)
    compare_and_set = _blocking(AsyncKv.compare_and_set)

    def update(self, key: str, change: Callable[[Any], T], default: object = None) -> T:
        """Stores and returns `change(old)`, where `old` is `default` for an unset key.

        It calls `change` again if another writer came between.
        """
        return run(self._inner.update(key, change, default))


class Module(_Facade[AsyncModule]):
    """One module of a host, and how to call it. A failed call raises `CallError`."""

    def __init__(self, inner: AsyncModule) -> None:
        super().__init__(inner)
        self.name = inner.name
        self.kv = Kv(inner.kv)

    call = _blocking(AsyncModule.call)
    plugin = _blocking(AsyncModule.plugin)
    catalog = _blocking(AsyncModule.catalog)
    write = _blocking(AsyncModule.write)
    read = _blocking(AsyncModule.read)
    list = _iterating(AsyncModule.list)
    related = _iterating(AsyncModule.related)

    def open(self, ref: FileRef) -> FileStream:
        """Opens a ref that this module gave, as this connection."""
        return FileStream(run(self._inner.open(ref)))


class Listen(_Facade[AsyncListen]):
    """One listen, or one group of listens. `renew`, `ack` and `nack` count the claims that held."""

    def __init__(self, inner: AsyncListen) -> None:
        super().__init__(inner)
        self.name = inner.name

    put = _blocking(AsyncListen.put)
    get = _blocking(AsyncListen.get)
    delete = _blocking(AsyncListen.delete)
    signing_key = _blocking(AsyncListen.signing_key)
    claim = _blocking(AsyncListen.claim)
    renew = _blocking(AsyncListen.renew)
    ack = _blocking(AsyncListen.ack)
    nack = _blocking(AsyncListen.nack)

    def consume(
        self,
        handler: Handler,
        *,
        stop: threading.Event | None = None,
        concurrency: int = 1,
        lease: float = DEFAULT_LEASE,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Hands each receipt to `handler`. It is acked if that returns, and nacked if that raises.

        With a `concurrency` of 1 the handler runs on the calling thread, and otherwise on others.
        The loop renews the leases of running handlers, and waits while the host is away. It ends
        when `stop` is set, once the running handlers are done and settled. `on_error` gets a
        handler's errors and the start of each outage; by default the logger `lf_client` does.
        """
        if inspect.iscoroutinefunction(handler):
            raise TypeError(NEEDS_ASYNC)
        consumer = Consumer(Threads(), self._inner, handler, lease, on_error)
        stop = stop or threading.Event()
        if concurrency == 1:
            run(consumer.run(stop, concurrency, is_inline=True))
        else:
            run(consumer.run_on_thread(stop, concurrency))


class Listens(_Facade[AsyncListens]):
    """The listens of a host."""

    create = _blocking(AsyncListens.create)
    list = _iterating(AsyncListens.list)


class Awaits(_Facade[AsyncAwaits]):
    """Waits that the host keeps, through its own restarts and those of this program."""

    create = _blocking(AsyncAwaits.create)
    wait = _blocking(AsyncAwaits.wait)
    get = _blocking(AsyncAwaits.get)
    cancel = _blocking(AsyncAwaits.cancel)
    list = _iterating(AsyncAwaits.list)


class Runs(_Facade[AsyncRuns]):
    """Groups of calls, whose costs the host adds up."""

    spend = _blocking(AsyncRuns.spend)
    end = _blocking(AsyncRuns.end)


class Connections(_Facade[AsyncConnections]):
    """The accounts at modules' providers, which calls name with `using`."""

    add = _blocking(AsyncConnections.add)
    delete = _blocking(AsyncConnections.delete)
    list = _blocking(AsyncConnections.list)


class Client(BaseClient):
    """A pool of connections to one host. Threads may share it, and it survives a `fork`."""

    _RUNTIME = Threads()

    @classmethod
    def discover(cls) -> "Client":
        """Finds the host at `LF_URL`, with `LF_API_TOKEN`.

        Otherwise it finds that of the project which `LF_CONFIG` names, or of the one in or above
        the working folder.
        """
        return cls._discover()

    @classmethod
    def for_project(cls, path: StrPath) -> "Client":
        """Finds the host of the project at `path`, which is an `lf.yaml` or its folder."""
        return cls._for_project(path)

    def _attach(self, transport: Transport) -> None:
        super()._attach(transport)
        self._inner = AsyncClient._on(transport)
        self.files = Files(self._inner.files)
        self.awaits = Awaits(self._inner.awaits)
        self.listens = Listens(self._inner.listens)
        self.runs = Runs(self._inner.runs)
        self.connections = Connections(self._inner.connections)

    def module(
        self,
        name: str,
        *,
        using: str | None = None,
        run: str | None = None,
        timeout: Duration | None = None,
    ) -> Module:
        """The module of this name. If there is none, the first call fails.

        Its calls act as the connection `using`, and are part of `run`. Each is allowed `timeout`,
        if that is less than the module's `callTimeout`.
        """
        return Module(self._inner.module(name, using=using, run=run, timeout=timeout))

    def listen(self, name: str) -> Listen:
        """The listen or group of this name. If there is none, the first request fails."""
        return Listen(self._inner.listen(name))

    action = _blocking(AsyncClient.action)

    def close(self) -> None:
        """Closes the idle connections. A later request makes a new one."""
        self._transport.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
