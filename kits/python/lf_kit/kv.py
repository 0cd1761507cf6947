"""Reads and writes the install's state, which the host keeps as JSON values by key."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from enum import Enum
from typing import Any, Final, TypeVar

from .backoff import backoff
from .door import Door
from .errors import Error
from .event_loop import pause
from .text import decode, encode

T = TypeVar("T")

_FIRST_RETRY_DELAY = 0.002
_MAX_RETRY_DELAY = 0.05


class _Unset(Enum):
    UNSET = "unset"


UNSET: Final = _Unset.UNSET
"""Stands for a key that has no value. `None` is different: it is JSON's `null`."""


def conflict_delays() -> Iterator[float]:
    """The pauses of an `update` that keeps meeting other writers."""
    return backoff(_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY)


class Kv:
    """Each operation is atomic across processes, and raises `Error` if the host refuses it."""

    def __init__(self, door: Door | None) -> None:
        self._optional_door = door

    @property
    def available(self) -> bool:
        """Whether there is a store. Without one, every operation fails as `kv_unavailable`."""
        return self._optional_door is not None

    def get(self, key: str, default: object = None) -> Any:
        answer = self._door.call(op="get", key=key)
        return answer.get("value") if answer["found"] else default

    def set(self, key: str, value: object) -> None:
        self._door.call(op="set", key=key, value=value)

    def delete(self, key: str) -> bool:
        """Returns whether the key was set."""
        return bool(self._door.call(op="delete", key=key)["deleted"])

    def list(self, prefix: str = "") -> dict[str, Any]:
        """Returns every entry whose key starts with `prefix`, in key order."""
        entries: dict[str, Any] = {}
        position: dict[str, str] = {}
        while True:
            page = self._door.call(op="list", prefix=prefix, **position)
            entries |= {entry["key"]: entry["value"] for entry in page["entries"]}
            if page.get("next") is None:
                return entries
            position = {"after": page["next"]}

    def compare_and_set(self, key: str, expected: object, value: object) -> bool:
        """Writes only if the key holds `expected`, which may be `UNSET`. Returns whether it did."""
        return self._swap(key, None if expected is UNSET else encode(expected), value)

    def update(self, key: str, change: Callable[[Any], T], default: object = None) -> T:
        """Replaces the value with `change(value)`, and returns the new value.

        `change` gets `default` for an unset key, and runs again whenever another writer came first.
        """
        delays = conflict_delays()
        while True:
            current = self.get(key, UNSET)
            expected = None if current is UNSET else encode(current)
            value = change(deepcopy(default) if current is UNSET else current)
            if self._swap(key, expected, value):
                return value
            pause(next(delays))

    def _swap(self, key: str, expected: bytes | None, value: object) -> bool:
        """Takes `expected` as JSON text, because `update` lets its value be changed in place."""
        body = encode({"op": "compareAndSet", "key": key, "value": value})
        if expected is not None:
            body = b'%b,"expected":%b}' % (body[:-1], expected)
        return bool(decode(self._door.post(body))["wrote"])

    @property
    def _door(self) -> Door:
        if self._optional_door is None:
            raise Error(
                "kv_unavailable",
                "LF_KV_URL is not set; run the module under `lf up`, "
                "or `lf serve-module` with MODULE_STATE_DIR set",
            )
        return self._optional_door
