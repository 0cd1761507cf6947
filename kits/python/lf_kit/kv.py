"""An install's own state: small JSON values by key, kept by the host."""

import random
import time
from collections.abc import Callable
from copy import deepcopy
from enum import Enum
from typing import Any, Final, TypeVar

from .door import Door
from .errors import Error
from .text import decode, encode, member

T = TypeVar("T")

_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.05


class _Unset(Enum):
    UNSET = "unset"


UNSET: Final = _Unset.UNSET
"""What a key without a value holds. It differs from `None`, which is JSON's `null`."""


class Kv:
    """Each operation is atomic across processes, and raises `Error` if the host refuses it."""

    def __init__(self, door: Door | None) -> None:
        self._given = door

    @property
    def available(self) -> bool:
        """Whether there is a store. Without one, every operation fails as `kv_unavailable`."""
        return self._given is not None

    def get(self, key: str, default: object = None) -> Any:
        answer = self._door.ask(op="get", key=key)
        return answer.get("value") if answer["found"] else default

    def set(self, key: str, value: object) -> None:
        self._door.ask(op="set", key=key, value=value)

    def delete(self, key: str) -> bool:
        """Tells whether the key was there."""
        return bool(self._door.ask(op="delete", key=key)["deleted"])

    def list(self, prefix: str = "") -> dict[str, Any]:
        """Every entry whose key starts with `prefix`, in key order."""
        entries: dict[str, Any] = {}
        position: dict[str, str] = {}
        while True:
            page = self._door.ask(op="list", prefix=prefix, **position)
            entries |= {entry["key"]: entry["value"] for entry in page["entries"]}
            if page.get("next") is None:
                return entries
            position = {"after": page["next"]}

    def compare_and_set(self, key: str, expected: object, value: object) -> bool:
        """Writes only if the key holds `expected`, which may be `UNSET`. Tells whether it wrote."""
        return self._swap(key, None if expected is UNSET else encode(expected), value)

    def update(self, key: str, change: Callable[[Any], T], default: object = None) -> T:
        """Replaces the value with `change(value)`, and gives what it wrote.

        `change` gets `default` for an unset key, and runs again whenever another writer came first.
        """
        pause = _FIRST_PAUSE
        while True:
            answer = self._door.post(encode({"op": "get", "key": key}))
            read = member(answer, "value")
            value = change(deepcopy(default) if read is None else decode(read))
            if self._swap(key, read, value):
                return value
            time.sleep(random.uniform(0, pause))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _swap(self, key: str, expected: bytes | None, value: object) -> bool:
        """`expected` is text, so that a number that was read goes back with all its digits."""
        body = encode({"op": "compareAndSet", "key": key, "value": value})
        if expected is not None:
            body = b'%b,"expected":%b}' % (body[:-1], expected)
        return bool(decode(self._door.post(body))["wrote"])

    @property
    def _door(self) -> Door:
        if self._given is None:
            raise Error(
                "kv_unavailable",
                "LF_KV_URL is not set; run the module under `lf up`, "
                "or `lf serve-module` with MODULE_STATE_DIR set",
            )
        return self._given
