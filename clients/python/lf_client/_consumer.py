"""The loop that claims a listen's receipts, keeps their leases, and settles them."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from ._claims import Claims
from ._retry import is_transient, through_outages
from ._runtime import Runtime, Task
from .errors import LfError
from .types import Receipt

T = TypeVar("T")
Stop: TypeAlias = asyncio.Event | threading.Event
Handler: TypeAlias = Callable[[Receipt], object]
ErrorHandler: TypeAlias = Callable[[Exception, Receipt | None], object]

_WAIT = 30.0
_MAX_CLAIM = 1_000
_MAX_ERROR_LENGTH = 1_000
# One renewal may then fail, and the next still comes in time.
_RENEWALS_PER_LEASE = 3

_log = logging.getLogger("lf_client")


class _Halt(threading.Event):
    """Also counts as set once `stop` is, so that nothing is claimed while that is passed on."""

    def __init__(self, stop: threading.Event) -> None:
        super().__init__()
        self._stop = stop

    def is_set(self) -> bool:
        return super().is_set() or self._stop.is_set()


class Consumer:
    _stopped: Task[None]
    """Done once the loop is to end, for whatever reason."""

    def __init__(
        self,
        runtime: Runtime,
        listen: Claims,
        handler: Handler,
        lease: float,
        on_error: ErrorHandler | None,
    ) -> None:
        self._runtime = runtime
        self._listen = listen
        self._handler = handler
        self._lease = lease
        self._on_error = on_error

    async def run(self, stop: Stop, concurrency: int, *, is_inline: bool = False) -> None:
        """Runs until the event `stop` is set. If `is_inline`, the caller runs each handler."""
        if concurrency < 1:
            raise ValueError("`concurrency` must be 1 or more")
        self._stopped = self._runtime.spawn(self._runtime.event(stop))
        running: list[Task[None]] = []
        try:
            while not stop.is_set():
                running = [task for task in running if not _has_ended(task)]
                if len(running) == concurrency:
                    await self._runtime.first([self._stopped, *running])
                    continue
                # A receipt that was claimed and not started would only be kept from others.
                claim = self._claim(min(concurrency - len(running), _MAX_CLAIM))
                for receipt in await self._unless_stopped(claim) or ():
                    if is_inline:
                        await self._deliver(receipt)
                    else:
                        running.append(self._runtime.spawn(self._deliver(receipt)))
        finally:
            self._stopped.cancel()
            await self._drain(running)

    async def run_on_thread(self, stop: threading.Event, concurrency: int) -> None:
        """As `run`, with the loop on a thread of its own, which Ctrl-C stops as `stop` does.

        Within the loop, `KeyboardInterrupt` could come between starting a handler and noting that.
        """
        halt = _Halt(stop)
        stopped = self._runtime.spawn(self._runtime.event(stop))
        loop = None
        try:
            loop = self._runtime.spawn(self.run(halt, concurrency))
            await self._runtime.first([loop, stopped])
        finally:
            halt.set()
            stopped.cancel()
            if loop:
                await self._runtime.first([loop])
        loop.result()

    async def _drain(self, running: list[Task[None]]) -> None:
        """Lets the handlers finish, unless this wait is interrupted too."""
        try:
            for task in running:
                await self._runtime.first([task])
        finally:
            for task in running:
                task.cancel()

    async def _claim(self, count: int) -> list[Receipt]:
        claim = partial(self._listen.claim, max=count, wait=_WAIT, lease=self._lease)
        return await through_outages(self._runtime, claim, self._report)

    async def _unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        task = self._runtime.spawn(work)
        try:
            await self._runtime.first([task, self._stopped])
        finally:
            await self._end(task)
        with suppress(asyncio.CancelledError):
            return task.result()
        return None

    async def _end(self, task: Task[Any]) -> None:
        task.cancel()
        await self._runtime.first([task])

    async def _deliver(self, receipt: Receipt) -> None:
        """A receipt that cannot be settled is offered again when its lease ends."""
        # The handler may edit the receipt.
        claims = [receipt.copy()]
        settle = partial(self._listen.ack, claims)
        renewing = self._runtime.spawn(self._renew(claims))
        try:
            await self._runtime.outcome(self._handler(receipt))
        except Exception as error:
            self._report(error, claims[0])
            settle = partial(self._listen.nack, claims, _note_of(error))
        finally:
            await self._end(renewing)
        try:
            if await self._settle(settle, claims[0]) == 0:
                raise LfError("its lease was lost, so it may be handled twice")
        except LfError as error:
            self._report(error, claims[0])

    async def _settle(self, settle: Callable[[], Awaitable[int]], receipt: Receipt) -> int | None:
        """Tries once whatever happens, and then through an outage until the loop stops."""
        try:
            return await settle()
        except LfError as error:
            if not is_transient(error):
                raise
            self._report(error, receipt)
        await self._unless_stopped(through_outages(self._runtime, settle))
        # The first try may have settled the receipt, so the count shows nothing.
        return None

    async def _renew(self, claims: list[Receipt]) -> None:
        """Ends when it is cancelled, or the lease is lost."""
        renew = partial(self._listen.renew, claims, lease=self._lease)
        try:
            while True:
                await self._runtime.sleep(self._lease / _RENEWALS_PER_LEASE)
                if await through_outages(self._runtime, renew) == 0:
                    return
        except LfError as error:
            self._report(error, claims[0])

    def _report(self, error: Exception, receipt: Receipt | None = None) -> None:
        if self._on_error:
            try:
                self._on_error(error, receipt)
                return
            except Exception:
                _log.exception("lf: listen %s: `on_error` failed", self._listen.name)
        if receipt:
            subject = f"lf: listen {self._listen.name}, receipt {receipt['id']}"
            _log.error("%s: %s", subject, error, exc_info=error)
        else:
            _log.warning("lf: listen %s: %s", self._listen.name, error)


def _has_ended(task: Task[None]) -> bool:
    """Passes on what a handler raised that is no failure of its receipt, such as `SystemExit`."""
    if not task.done():
        return False
    with suppress(asyncio.CancelledError):
        task.result()
    return True


def _note_of(error: Exception) -> str:
    # The host refuses half of a surrogate pair.
    note = (str(error) or type(error).__name__)[:_MAX_ERROR_LENGTH]
    return note.encode(errors="replace").decode()
