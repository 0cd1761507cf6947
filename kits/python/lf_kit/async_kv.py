"""`ctx.kv` in an async handler."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

from .kv import UNSET, Kv, conflict_delays
from .operations import Member, Operations, operation
from .text import decode, encode

T = TypeVar("T")


def snapshot(value: object) -> Any:
    """Copies JSON on the loop, since another task may change it while a thread is sending it."""
    return value if value is UNSET else decode(encode(value))


class AsyncKv(Member):
    """The operations of `Kv`, to be awaited."""

    def __init__(self, kv: Kv, operations: Operations) -> None:
        self._kv = kv
        self._operations = operations
        self.available = kv.available
        """Whether there is a store. Without one, every operation fails as `kv_unavailable`."""

    @operation
    async def get(self, key: str, default: object = None) -> Any:
        return await self._operations.run("kv", partial(self._kv.get, key, default))

    @operation
    async def set(self, key: str, value: object) -> None:
        await self._operations.run("kv", partial(self._kv.set, key, snapshot(value)))

    @operation
    async def delete(self, key: str) -> bool:
        """Returns whether the key was set."""
        return await self._operations.run("kv", partial(self._kv.delete, key))

    @operation
    async def list(self, prefix: str = "") -> dict[str, Any]:
        """Returns every entry whose key starts with `prefix`, in key order."""
        return await self._operations.run("kv", partial(self._kv.list, prefix))

    @operation
    async def compare_and_set(self, key: str, expected: object, value: object) -> bool:
        """Writes only if the key holds `expected`, which may be `UNSET`. Returns whether it did."""
        swap = partial(self._kv.compare_and_set, key, snapshot(expected), snapshot(value))
        return await self._operations.run("kv", swap)

    @operation
    async def update(
        self, key: str, change: Callable[[Any], Awaitable[T] | T], default: object = None
    ) -> T:
        """Replaces the value with `change(value)`, which may be async, and returns the new value.

        `change` gets `default` for an unset key, and runs again whenever another writer came first.
        """
        import asyncio

        delays = conflict_delays()
        while True:
            current = await self.get(key, UNSET)
            changed = change(deepcopy(default if current is UNSET else current))
            value: T = await changed if isinstance(changed, Awaitable) else changed
            if await self.compare_and_set(key, current, value):
                return value
            await asyncio.sleep(next(delays))
