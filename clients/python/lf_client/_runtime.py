"""The few ways in which a client waits, on an event loop or by blocking a thread.

All of the package's logic is written once, as coroutines that wait only through a `Runtime`.
The methods of `Threads` block and never suspend, so `run` finishes such a coroutine with no loop.
"""

import asyncio
import concurrent.futures
import inspect
import select
import socket
import threading
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

NEEDS_ASYNC = "Client does not run async code; use AsyncClient"
_EVENT_CHECK_INTERVAL = 0.5


class Task(Protocol[T_co]):
    def cancel(self) -> object:
        """Raises `CancelledError` in the task, at its present or next wait."""

    def done(self) -> bool: ...

    def result(self) -> T_co: ...


class Runtime(Protocol):
    async def ready(self, sock: socket.socket, events: int, timeout: float | None) -> bool:
        """Waits for `POLLIN` or `POLLOUT`. Returns false if the timeout came first."""

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, function: Callable[[], T]) -> T:
        """Calls a function that may block, such as a file's `read`."""

    async def outcome(self, returned: object) -> Any:
        """The result of an application's function, given what calling it returned."""

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Task[T]: ...

    async def first(self, tasks: Collection[Task[Any]]) -> None:
        """Waits until one of the tasks is done."""

    async def event(self, event: Any) -> None:
        """Waits until this runtime's kind of `Event` is set."""


class Asyncio:
    """Waits on whichever loop is running, so a client can outlive a loop."""

    async def ready(self, sock: socket.socket, events: int, timeout: float | None) -> bool:
        loop, descriptor = asyncio.get_running_loop(), sock.fileno()
        outcome: asyncio.Future[bool] = loop.create_future()

        def finish(is_ready: bool) -> None:
            if not outcome.done():
                outcome.set_result(is_ready)

        timer = None if timeout is None else loop.call_later(timeout, finish, False)
        if events & select.POLLIN:
            loop.add_reader(descriptor, finish, True)
        if events & select.POLLOUT:
            loop.add_writer(descriptor, finish, True)
        try:
            return await outcome
        finally:
            loop.remove_reader(descriptor)
            loop.remove_writer(descriptor)
            if timer:
                timer.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    async def outcome(self, returned: object) -> Any:
        return await returned if inspect.isawaitable(returned) else returned

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Task[T]:
        return asyncio.create_task(coroutine)

    async def first(self, tasks: Collection[Any]) -> None:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    async def event(self, event: asyncio.Event) -> None:
        await event.wait()


class Threads:
    """Waits by blocking the calling thread."""

    async def ready(self, sock: socket.socket, events: int, timeout: float | None) -> bool:
        poll = select.poll()
        poll.register(sock, events)
        return _block(poll, timeout)

    async def sleep(self, seconds: float) -> None:
        _block(select.poll(), seconds)

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def outcome(self, returned: object) -> Any:
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(NEEDS_ASYNC)
        return returned

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Task[T]:
        thread = _TaskThread(coroutine)
        thread.start()
        return thread

    async def first(self, tasks: Collection[Any]) -> None:
        futures = [task.future for task in tasks]
        concurrent.futures.wait(futures, return_when=concurrent.futures.FIRST_COMPLETED)

    async def event(self, event: threading.Event) -> None:
        # Nothing interrupts the wait for an event, so cancellation is checked between waits.
        while not event.wait(_EVENT_CHECK_INTERVAL):
            await self.sleep(0)


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Finishes a coroutine that waits only through `Threads`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise TypeError(NEEDS_ASYNC)


class _TaskThread(threading.Thread, Generic[T]):
    """Runs a task. Cancelling it shuts the far end of `cancellation`, which every wait polls."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        super().__init__(name="lf_client", daemon=True)
        self.future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.cancellation, self._canceller = socket.socketpair()
        self._coroutine = coroutine
        self._closing = threading.Lock()

    def run(self) -> None:
        try:
            self.future.set_result(run(self._coroutine))
        except BaseException as error:
            self.future.set_exception(error)
        finally:
            with self._closing:
                self._canceller.close()
                self.cancellation.close()

    def cancel(self) -> None:
        with self._closing, suppress(OSError):
            self._canceller.shutdown(socket.SHUT_WR)

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> T:
        return self.future.result()


def _block(poll: "select.poll", timeout: float | None) -> bool:
    thread = threading.current_thread()
    cancellation = thread.cancellation.fileno() if isinstance(thread, _TaskThread) else None
    if cancellation is not None:
        poll.register(cancellation, select.POLLIN)
    ready = dict(poll.poll(None if timeout is None else min(timeout * 1000, 2**31 - 1)))
    if cancellation in ready:
        raise asyncio.CancelledError
    return bool(ready)
