"""Defining listens, and consuming their receipts."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from ._claims import DEFAULT_LEASE, ROUTE, Claims
from ._consumer import Consumer, ErrorHandler, Handler
from ._request import Request, from_keywords
from ._transport import Transport
from .types import DefinedListen, ListenDefinition

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncListens:
    """The listens of a host."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def create(
        self, name: str | None = None, **definition: "Unpack[ListenDefinition]"
    ) -> DefinedListen:
        """Creates a listen, which lasts through restarts. Without `name`, the host makes one up."""
        request = Request("POST", ROUTE, from_keywords({"name": name, **definition}))
        listen: DefinedListen = await self._transport.send(request)
        return listen

    def list(
        self, *, module: str | None = None, using: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[DefinedListen, None]:
        """Every listen that matches. `limit` is the size of each page."""
        query = {"module": module, "using": using, "limit": limit}
        return self._transport.paginate(ROUTE, "listens", query)


class AsyncListen(Claims):
    """One listen, or one group of listens. `renew`, `ack` and `nack` count the claims that held."""

    async def put(self, **definition: "Unpack[ListenDefinition]") -> DefinedListen:
        """Creates or replaces the listen."""
        request = Request("PUT", self._route, from_keywords(definition))
        listen: DefinedListen = await self._transport.send(request)
        return listen

    async def get(self) -> DefinedListen:
        listen: DefinedListen = await self._transport.send(Request("GET", self._route))
        return listen

    async def delete(self) -> bool:
        """Returns whether there was such a listen."""
        return bool((await self._transport.send(Request("DELETE", self._route)))["deleted"])

    async def signing_key(self) -> str:
        """The key that `verify` takes for this listen's posts."""
        return str((await self._transport.send(Request("GET", f"{self._route}/key")))["key"])

    async def consume(
        self,
        handler: Handler,
        *,
        stop: asyncio.Event | None = None,
        concurrency: int = 1,
        lease: float = DEFAULT_LEASE,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Hands each receipt to `handler`. It is acked if that returns, and nacked if that raises.

        The loop renews the leases of running handlers, and waits while the host is away. It ends
        when `stop` is set or its task is cancelled, once the running handlers are done and settled.
        A second cancellation cancels those too. `on_error` gets a handler's errors and the start of
        each outage; by default the logger `lf_client` does.
        """
        consumer = Consumer(self._transport.runtime, self, handler, lease, on_error)
        await consumer.run(stop or asyncio.Event(), concurrency)
