"""Permits from the limits door, one for each request to a provider."""

import math
import time

from .door import Door
from .errors import Error
from .text import report


class Permit:
    """Leave to make one request. As a context manager, it is released on the way out.

    Without a door the host counts the call as a whole, and the permit does nothing.
    """

    def __init__(self, door: Door | None) -> None:
        self._door = door
        self._id = _acquire(door) if door else None

    def release(self) -> None:
        """Says that the request is over. Only the first release counts."""
        permit, self._id = self._id, None
        if self._door and permit is not None:
            try:
                self._door.ask(op="release", permit=permit)
            except Error as error:
                # Raising would lose the response to a request that has been made.
                report(f"a permit is held until its call ends: {error}")

    def throttled(self, retry_after: float) -> None:
        """Says that the provider asked for `retry_after` seconds of quiet, then releases."""
        with self:
            if self._door:
                milliseconds = math.ceil(round(max(retry_after, 0) * 1000, 3))
                self._door.ask(op="throttle", retryAfterMs=milliseconds)

    def __enter__(self) -> "Permit":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _acquire(door: Door) -> str:
    while True:
        match door.ask(op="acquire"):
            case {"outcome": "granted", "permit": str(permit)}:
                return permit
            case {"outcome": "wait", "retryAfterMs": int(pause) | float(pause)}:
                time.sleep(max(pause, 1) / 1000)
            case _:
                raise door.failure("answered neither a permit nor a wait")
