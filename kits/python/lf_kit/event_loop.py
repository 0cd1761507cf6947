"""The one event loop of all async handlers, and the threads that do their blocking work.

The loop starts on first use, so a module with only sync handlers never imports asyncio.
"""

import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from .errors import InternalError
from .text import log_line

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

# How long a stopping module lets its cancelled tasks clean up, in seconds.
_CLEANUP_TIMEOUT = 2


class _ThisThread(threading.local):
    runs_loop = False
    # In a worker, this is set once nobody waits for the work.
    cancelled: threading.Event | None = None


_this_thread = _ThisThread()
_starting = threading.Lock()
_loop: "AbstractEventLoop | None" = None


def run_on_loop(work: Awaitable[T]) -> T:
    """Blocks this thread until `work` has ended on the loop, and returns or raises as it did."""
    import asyncio

    async def outcome() -> T | _Raised:
        try:
            return await work
        # A task would pass `SystemExit` on to the loop, and hide where a cancellation came from.
        except BaseException as error:
            return _Raised(error)

    refuse_to_block()
    result = asyncio.run_coroutine_threadsafe(outcome(), _running_loop()).result()
    if isinstance(result, _Raised):
        raise result.error
    return result


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


def _running_loop() -> "AbstractEventLoop":
    import asyncio

    global _loop
    with _starting:
        if _loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_run_forever, args=[loop], name="loop", daemon=True).start()
            _loop = loop
        return _loop


def _run_forever(loop: "AbstractEventLoop") -> None:
    """Outlives a task that exits or stops the loop, since every later call would hang."""
    _this_thread.runs_loop = True
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:
            log_line(f"a background task raised {error!r}; the module goes on")


def cancel_tasks() -> None:
    """Cancels the tasks that handlers left behind, and gives their `finally` blocks a moment."""
    if _loop is None:
        return
    import asyncio

    async def cancel() -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    # This thread keeps the time, because a task may be blocking the loop.
    done = threading.Event()
    asyncio.run_coroutine_threadsafe(cancel(), _loop).add_done_callback(lambda _: done.set())
    if not done.wait(_CLEANUP_TIMEOUT):
        log_line(f"a cancelled task did not end within {_CLEANUP_TIMEOUT} s; stopping without it")


async def in_thread(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """Runs `work` on a thread of its own: in a shared pool, a release could wait behind acquires.

    After a cancellation, the work ends at its next `pause`. If it succeeds first, `undo` gets its
    result, so that no permit or session is left without an owner.
    """
    import asyncio
    from concurrent.futures import Future

    outcome: Future[T] = Future()
    cancelled = threading.Event()

    def run() -> None:
        _this_thread.cancelled = cancelled
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    def clean_up(undo: Callable[[T], object]) -> None:
        with suppress(Exception):
            undo(outcome.result())

    spawn(run)
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        cancelled.set()
        if undo:
            spawn(clean_up, undo)
        raise


def spawn(work: Callable[..., object], *args: object) -> None:
    threading.Thread(target=work, args=args, daemon=True).start()


def pause(seconds: float) -> None:
    """Sleeps between two attempts. In work that is cancelled, it raises instead."""
    if _this_thread.cancelled:
        _this_thread.cancelled.wait(seconds)
        stop_if_cancelled()
    else:
        time.sleep(seconds)


def stop_if_cancelled() -> None:
    if _this_thread.cancelled and _this_thread.cancelled.is_set():
        raise InternalError("the operation was cancelled")


def refuse_to_block() -> None:
    """A wait on the loop's thread stops every async call, and with them what it waits for."""
    if _this_thread.runs_loop:
        raise InternalError(
            "a blocking `ctx` was used on the event loop; declare the handler, and any wrapper "
            "of it, with `async def`, and await its `ctx`",
            retryable=False,
        )
