"""A module's key-value state."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from copy import deepcopy
from enum import Enum
from typing import Any, Final, TypeVar, overload

from ._request import Request
from ._retry import pause
from ._transport import Transport
from .types import KvEntry

T = TypeVar("T")

_FIRST_PAUSE = 0.002
_MAX_PAUSE = 0.1


class _Absence(Enum):
    UNSET = 0


UNSET: Final = _Absence.UNSET
"""What a key holds when it has no value. `None` is a value: JSON's `null`."""


class AsyncKv:
    """The state that a module keeps in `ctx.kv`. A write is on disk when it returns."""

    def __init__(self, transport: Transport, route: str) -> None:
        self._transport = transport
        self._route = route

    async def get(self, key: str, default: object = None) -> Any:
        """The key's value, or `default` if it is unset."""
        answer = await self._post(op="get", key=key)
        return answer.get("value") if answer["found"] else default

    async def set(self, key: str, value: object) -> None:
        await self._post(op="set", key=key, value=value)

    async def delete(self, key: str) -> bool:
        """Returns whether the key was set."""
        return bool((await self._post(op="delete", key=key))["deleted"])

    async def list(self, prefix: str = "") -> AsyncGenerator[KvEntry, None]:
        """The entries whose keys start with `prefix`, in key order."""
        page = await self._post(op="list", prefix=prefix)
        while True:
            for entry in page["entries"]:
                yield entry
            if page.get("next") is None:
                return
            page = await self._post(op="list", prefix=prefix, after=page["next"])

    async def compare_and_set(self, key: str, expected: object, value: object) -> bool:
        """Writes only if the key holds `expected`, or is unset if that is `UNSET`."""
        condition = {} if expected is UNSET else {"expected": expected}
        answer = await self._post(op="compareAndSet", key=key, value=value, **condition)
        return bool(answer["wrote"])

    @overload
    async def update(
        self, key: str, change: Callable[[Any], Awaitable[T]], default: object = None
    ) -> T: ...

    @overload
    async def update(self, key: str, change: Callable[[Any], T], default: object = None) -> T: ...

    async def update(self, key: str, change: Callable[[Any], Any], default: object = None) -> Any:
        """Stores and returns `change(old)`, where `old` is `default` for an unset key.

        It calls `change` again if another writer came between.
        """
        # A lost race means that another writer has won, so the writers together always get on.
        losses = 0
        while True:
            expected = await self.get(key, UNSET)
            # `change` gets a copy, since it may edit its argument.
            old = deepcopy(default if expected is UNSET else expected)
            value = await self._transport.runtime.outcome(change(old))
            if await self.compare_and_set(key, expected, value):
                return value
            await self._transport.runtime.sleep(pause(losses, _FIRST_PAUSE, _MAX_PAUSE))
            losses += 1

    async def _post(self, **operation: object) -> Any:
        return await self._transport.send(Request("POST", self._route, operation))
