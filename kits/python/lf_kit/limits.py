"""Acquires a permit from the limits door for each request to a provider."""

import math

from .door import Door
from .errors import Error
from .event_loop import pause
from .text import log_line


class Permit:
    """Permission to make one request. Leaving a `with` block releases it.

    Without a door the host counts the call as a whole, and the permit does nothing.
    """

    def __init__(self, door: Door | None) -> None:
        self._door = door
        self._id = _acquire(door) if door else None

    def release(self) -> None:
        """Tells the host that the request has ended. Later calls do nothing."""
        permit, self._id = self._id, None
        if self._door and permit is not None:
            try:
                self._door.call(op="release", permit=permit)
            except Error as error:
                # Raising would lose the response to a request that has been made.
                log_line(f"a permit is held until its call ends: {error}")

    def throttled(self, retry_after: float) -> None:
        """Tells the host that the provider asked to wait `retry_after` seconds, then releases."""
        with self:
            if self._door:
                milliseconds = math.ceil(round(max(retry_after, 0) * 1000, 3))
                self._door.call(op="throttle", retryAfterMs=milliseconds)

    def __enter__(self) -> "Permit":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _acquire(door: Door) -> str:
    while True:
        match door.call(op="acquire"):
            case {"outcome": "granted", "permit": str(permit)}:
                return permit
            case {"outcome": "wait", "retryAfterMs": int(delay_ms) | float(delay_ms)}:
                pause(max(delay_ms, 1) / 1000)
            case _:
                raise door.error("answered neither a permit nor a wait")
