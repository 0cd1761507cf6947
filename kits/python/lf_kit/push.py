"""Sends events, arrivals and wake keys to the host in batches, with retries."""

import time
from collections.abc import Callable, Iterable, Mapping

from .backoff import backoff
from .door import Door
from .errors import Error, InternalError
from .event_loop import pause
from .text import decode, encode

_MAX_BATCH_ITEMS = 1000
# A door accepts 1 MB, which includes the JSON around the items.
_MAX_BATCH_BYTES = 1_000_000 - 16
_RETRY_TIMEOUT = 30
_FIRST_RETRY_DELAY = 0.1
_MAX_RETRY_DELAY = 4


def prepare_push(
    door: Door, key: str, items: Iterable[object], using: str | None = None
) -> Callable[[], int]:
    """Encodes the items now. The result sends them in order, and returns how many were accepted."""
    # These types are iterable too, but would send single characters or keys.
    if isinstance(items, str | bytes | Mapping):
        raise InternalError(f"{door.name}: give a list of {key}", retryable=False)
    connection = b"" if using is None else b',"using":' + encode(using)
    batches = _batches(key, items)
    return lambda: _send(door, key, batches, connection)


def _send(door: Door, key: str, batches: list[list[bytes]], connection: bytes) -> int:
    sent = accepted = 0
    for batch in batches:
        body = b'{"%b":[%b]%b}' % (key.encode(), b",".join(batch), connection)
        try:
            accepted += _post_with_retries(door, body)
        except Error as error:
            error.data = {"sent": sent}
            if sent:
                error.message = f"after {sent} {key} were sent: {error.message}"
            raise
        sent += len(batch)
    return accepted


def _batches(key: str, items: Iterable[object]) -> list[list[bytes]]:
    """Builds every batch before any is sent, so that an oversized item sends nothing."""
    batches: list[list[bytes]] = []
    used = 0
    for index, text in enumerate(map(encode, items)):
        size = len(text) + 1
        if size > _MAX_BATCH_BYTES:
            raise InternalError(f"{key}[{index}] is over 1 MB, so none were sent", retryable=False)
        if not batches or len(batches[-1]) == _MAX_BATCH_ITEMS or used + size > _MAX_BATCH_BYTES:
            batches.append([])
            used = 0
        batches[-1].append(text)
        used += size
    return batches


def _post_with_retries(door: Door, body: bytes) -> int:
    """Sends `body` until the door accepts it, the error is not retryable, or time runs out."""
    deadline = time.monotonic() + _RETRY_TIMEOUT
    for delay in backoff(_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY):
        try:
            answer = door.post(body, timeout=max(deadline - time.monotonic(), _FIRST_RETRY_DELAY))
            break
        except Error as error:
            if not error.retryable or time.monotonic() + delay >= deadline:
                raise
        pause(delay)
    match decode(answer):
        case {"accepted": int(accepted)}:
            return accepted
    raise door.error("answered with no `accepted`")
