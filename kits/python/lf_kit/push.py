"""Telling the host that something happened, through its emit and wake doors."""

import random
import time
from collections.abc import Iterable, Mapping

from .door import Door, host_door
from .errors import Error, Failure
from .text import decode, encode

_MOST_ITEMS = 1000
# A door's 1 MB, less room for what surrounds the items.
_MOST_BYTES = 1_000_000 - 16
# How long one batch is tried for.
_PATIENCE = 30
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 4


def push(install: str, name: str, key: str, items: Iterable[object]) -> int:
    """Sends the items in order, under `key`, and adds up what the door `name` accepted."""
    door = host_door(install, name, f"send {key} to")
    # These iterate too, as letters or names that nobody meant to send.
    if isinstance(items, str | bytes | Mapping):
        raise Failure(f"{name}: give a list of {key}", retryable=False)
    sent = accepted = 0
    for batch in _batches(key, items):
        try:
            accepted += _persist(door, b'{"%b":[%b]}' % (key.encode(), b",".join(batch)))
        except Error as error:
            error.data = {"sent": sent}
            if sent:
                error.message = f"after {sent} {key} were sent: {error.message}"
            raise
        sent += len(batch)
    return accepted


def _batches(key: str, items: Iterable[object]) -> list[list[bytes]]:
    """All are made before any is sent, so that an item which fits none stops them all."""
    batches: list[list[bytes]] = []
    filled = 0
    for index, text in enumerate(map(encode, items)):
        size = len(text) + 1
        if size > _MOST_BYTES:
            raise Failure(f"{key}[{index}] is over 1 MB, so none were sent", retryable=False)
        if not batches or len(batches[-1]) == _MOST_ITEMS or filled + size > _MOST_BYTES:
            batches.append([])
            filled = 0
        batches[-1].append(text)
        filled += size
    return batches


def _persist(door: Door, body: bytes) -> int:
    """Sends `body` until the door takes it, refuses it for good, or the time is up."""
    deadline, pause = time.monotonic() + _PATIENCE, _FIRST_PAUSE
    while True:
        try:
            answer = door.post(body, timeout=max(deadline - time.monotonic(), _FIRST_PAUSE))
            break
        except Error as error:
            if not error.retryable or time.monotonic() + pause >= deadline:
                raise
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(pause * 2, _LONGEST_PAUSE)
    match decode(answer):
        case {"accepted": int(accepted)}:
            return accepted
    raise door.failure("answered with no `accepted`")
