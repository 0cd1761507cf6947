"""Waiting for a record or an event."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import TYPE_CHECKING

from ._request import Request, duration, from_keywords, segment
from ._retry import through_outages
from ._transport import Transport
from .types import Await, AwaitRequest, AwaitStatus, ListedAwait

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ROUTE = "/v1/awaits"
_WAIT = 30.0


class AsyncAwaits:
    """Waits that the host keeps, through its own restarts and those of this program."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def create(self, **request: "Unpack[AwaitRequest]") -> Await:
        """Begins an await, which may end at once."""
        return await self._send(Request("POST", _ROUTE, from_keywords(request)))

    async def wait(self, id: str, *, timeout: float | None = None) -> Await:
        """Returns the await once it has ended, however long the host is away meanwhile.

        After `timeout` seconds this raises `TimeoutError`, and the await goes on.
        """
        if timeout is None:
            return await self._wait(id)
        runtime = self._transport.runtime
        waiting, timer = runtime.spawn(self._wait(id)), runtime.spawn(runtime.sleep(timeout))
        try:
            await runtime.first([waiting, timer])
            if not waiting.done():
                raise TimeoutError(f"the await {id} has not ended after {timeout} s")
            return waiting.result()
        finally:
            waiting.cancel()
            timer.cancel()

    async def get(self, id: str, *, wait: float = 0) -> Await:
        """Returns the await once it has ended, or after `wait` seconds, up to a minute."""
        route = f"{_ROUTE}/{segment(id)}"
        return await self._send(Request("GET", route, None, {"wait": duration(wait)}, within=wait))

    async def cancel(self, id: str) -> Await:
        """Cancels an await. One that has ended stays as it is."""
        return await self._send(Request("DELETE", f"{_ROUTE}/{segment(id)}"))

    def list(
        self,
        *,
        module: str | None = None,
        using: str | None = None,
        status: AwaitStatus | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[ListedAwait, None]:
        """Every await that matches. `limit` is the size of each page."""
        query = {"module": module, "using": using, "status": status, "limit": limit}
        return self._transport.paginate(_ROUTE, "awaits", query)

    async def _wait(self, id: str) -> Await:
        get = partial(self.get, id, wait=_WAIT)
        while True:
            found = await through_outages(self._transport.runtime, get)
            if found["status"] != "pending":
                return found

    async def _send(self, request: Request) -> Await:
        found: Await = await self._transport.send(request)
        return found
