"""The `ctx` argument of an async handler. Each member has a thread run its twin in `Ctx`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from .async_kv import AsyncKv, snapshot
from .base_ctx import BaseCtx
from .browser import Browser, Session
from .ctx import Ctx
from .limits import Permit
from .operations import Held, Member, Opening, Operations, operation
from .response import Response, build_request

Json = Mapping[str, object]


class AsyncCtx(BaseCtx, Member):
    """The context of one call of an `async def` handler: a `Ctx` whose waits are awaited.

    An operation that is not awaited does nothing, and fails the call.
    """

    def __init__(self, blocking: Ctx, operations: Operations) -> None:
        vars(self).update(vars(blocking))
        self._operations = operations
        self.blocking = blocking
        """The same call's `Ctx`, for code that runs on a thread, as in `asyncio.to_thread`."""
        self.kv = AsyncKv(blocking.kv, operations)
        """The install's own state."""
        self.browser = AsyncBrowser(blocking.browser, operations)
        """The host's browser."""

    @operation
    async def arrive(self, arrivals: Iterable[Json], using: str | None = None) -> int:
        """Reports arrivals on listenable edges, and returns their number. See `Ctx.arrive`."""
        send = self._prepare_push("wake", "arrivals", arrivals, using)
        return await self._operations.run("push", send)

    @operation
    async def emit(self, events: Iterable[Json], using: str | None = None) -> int:
        """Sends events, and returns the number of receipts. See `Ctx.emit`."""
        return await self._operations.run(
            "push", self._prepare_push("emit", "events", events, using)
        )

    @operation
    async def wake(self, keys: Iterable[str]) -> int:
        """Makes the host resolve the awaits on these keys, and returns how many. Commit first."""
        return await self._operations.run("push", self._prepare_push("wake", "keys", keys))

    @operation
    async def invalidate_plugin(self, plugin: str, args: Json | None = None) -> None:
        """Makes a host that caches a plugin's answers forget them all, or the one for `args`."""
        args = None if args is None else snapshot(dict(args))
        await self._operations.run("push", partial(self.blocking.invalidate_plugin, plugin, args))

    @operation
    async def models(self, request: Json) -> dict[str, Any]:
        """Calls the host's models, and adds the cost to the answer. See `Ctx.models`."""
        ask = partial(self.blocking.models, snapshot(dict(request)))
        return await self._operations.run("models", ask)

    @operation
    async def ocr(self, request: Json) -> dict[str, Any]:
        """Reads an image or a scanned PDF, and adds the cost to the answer. See `Ctx.ocr`."""
        return await self._operations.run("ocr", partial(self.blocking.ocr, dict(request)))

    @operation
    async def read_file(self, file: Json) -> bytes:
        """Returns the bytes of a file ref. The ref's `url` is valid only during the call."""
        return await self._operations.run("file", partial(self.blocking.read_file, file))

    @operation
    async def save_file(self, file: Json, path: str | os.PathLike[str]) -> int:
        """Streams a file ref to `path`, and returns its size. A failure leaves it as it was."""
        return await self._operations.run("file", partial(self.blocking.save_file, file, path))

    def permit(self) -> "Opening[AsyncPermit]":
        """Waits until the module's limits allow one request to its provider. Use `async with`."""
        return Opening(self._operations, "AsyncCtx.permit", self._acquire())

    async def _acquire(self) -> "AsyncPermit":
        permit = await self._operations.run("acquire", self.blocking.permit, undo=Permit.release)
        return AsyncPermit(permit, self._operations)

    @operation
    async def fetch(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: Mapping[str, str] = {},
        body: bytes | str | None = None,
        json: object = None,
        timeout: float = 30,
    ) -> Response:
        """Makes a request within the module's limits, whatever its status. See `Ctx.fetch`."""
        request = build_request(url, method, headers, body, json, timeout)
        return await self._operations.run("fetch", partial(self.blocking._fetch, request))


class AsyncPermit(Held):
    """Permission to make one request. Leaving an `async with` block releases it."""

    def __init__(self, permit: Permit, operations: Operations) -> None:
        self._permit = permit
        self._operations = operations

    @operation
    async def release(self) -> None:
        """Tells the host that the request has ended. Later calls do nothing."""
        await self._give_back(self._permit.release)

    @operation
    async def throttled(self, retry_after: float) -> None:
        """Tells the host that the provider asked to wait `retry_after` seconds, then releases."""
        await self._give_back(partial(self._permit.throttled, retry_after))

    async def __aexit__(self, raised: object, *_: object) -> None:
        await self._give_back(self._permit.release)


class AsyncBrowser(Member):
    """Opens browser sessions, and adds their cost to the call's answer."""

    def __init__(self, browser: Browser, operations: Operations) -> None:
        self._browser = browser
        self._operations = operations

    def open(self, options: Mapping[str, object] = {}) -> "Opening[AsyncSession]":
        """Takes `viewport` and `userAgent`. Use `async with`, since sessions are limited."""
        return Opening(self._operations, "AsyncBrowser.open", self._open(options))

    async def _open(self, options: Json) -> "AsyncSession":
        work = partial(self._browser.open, options)
        session = await self._operations.run("open", work, undo=Session.close)
        return AsyncSession(session, self._operations)


class AsyncSession(Held):
    """One page in the browser. Leaving an `async with` block closes it."""

    def __init__(self, session: Session, operations: Operations) -> None:
        self._session = session
        self._operations = operations

    @operation
    async def page(self, op: str, *args: object) -> dict[str, Any]:
        """Runs `op` on the page, such as `goto` with a URL. Returns `{value?, bytes?, url}`."""
        return await self._operations.run("page", partial(self._session.page, op, *args))

    @operation
    async def at(self, locator: Sequence[Json], op: str, *args: object) -> dict[str, Any]:
        """Runs `op`, such as `click`, on what `locator` finds: `[{"selector": …}, …]`."""
        return await self._operations.run("page", partial(self._session.at, locator, op, *args))

    @operation
    async def close(self) -> None:
        await self._give_back(self._session.close)

    async def __aexit__(self, raised: object, *_: object) -> None:
        await self._give_back(partial(self._session.__exit__, raised))
