"""Claiming a listen's receipts, and settling them."""

from collections.abc import Iterable, Mapping

from ._request import Request, milliseconds, present, segment
from ._transport import Transport
from .types import Receipt

ROUTE = "/v1/listens"
DEFAULT_LEASE = 30.0


class Claims:
    """`renew`, `ack` and `nack` return how many of the claims still held."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name = name
        self._transport = transport
        self._route = f"{ROUTE}/{segment(name)}"

    async def claim(
        self, *, max: int = 100, wait: float = 0, lease: float = DEFAULT_LEASE
    ) -> list[Receipt]:
        """Reserves up to `max` receipts for `lease` seconds, oldest first.

        It waits up to `wait` seconds, and at most a minute, for the first.
        """
        body = {"max": max, "waitMs": milliseconds(wait), "leaseMs": milliseconds(lease)}
        request = Request("POST", f"{self._route}/claim", body, within=wait)
        receipts: list[Receipt] = (await self._transport.send(request))["receipts"]
        return receipts

    async def renew(
        self, receipts: Iterable[Mapping[str, object]], *, lease: float = DEFAULT_LEASE
    ) -> int:
        """Reserves claimed receipts for `lease` seconds from now."""
        return await self._settle("renew", receipts, leaseMs=milliseconds(lease))

    async def ack(self, receipts: Iterable[Mapping[str, object]]) -> int:
        """Settles claimed receipts as done."""
        return await self._settle("ack", receipts)

    async def nack(self, receipts: Iterable[Mapping[str, object]], error: str | None = None) -> int:
        """Settles claimed receipts as failed, to be offered again after a pause."""
        return await self._settle("nack", receipts, error=error)

    async def _settle(
        self, verb: str, receipts: Iterable[Mapping[str, object]], **more: object
    ) -> int:
        body = present({"claims": [receipt["claim"] for receipt in receipts], **more})
        request = Request("POST", f"{self._route}/{verb}", body, within=0)
        return int((await self._transport.send(request))["settled"])
