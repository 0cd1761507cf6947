"""Pauses between attempts, and repeats what is safe to repeat while the host is away."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._runtime import Runtime
from .errors import LfError, LostError, RefusedError, UnreachableError

T = TypeVar("T")

_FIRST_PAUSE = 0.05
_MAX_PAUSE = 5.0


def pause(failures: int, first: float, longest: float) -> float:
    """A random pause that doubles with each failure, so that rivals do not return together."""
    return min(first * 2.0 ** min(failures, 32), longest) * random.uniform(0.5, 1)


async def through_outages(
    runtime: Runtime,
    request: Callable[[], Awaitable[T]],
    on_outage: Callable[[LfError], object] | None = None,
) -> T:
    """Repeats `request`, which must do no harm if it takes effect twice, until the host answers.

    `on_outage` gets the first failure only.
    """
    failures = 0
    while True:
        try:
            return await request()
        except LfError as error:
            if not is_transient(error):
                raise
            if on_outage and failures == 0:
                on_outage(error)
        await runtime.sleep(pause(failures, _FIRST_PAUSE, _MAX_PAUSE))
        failures += 1


def is_transient(error: LfError) -> bool:
    if isinstance(error, RefusedError):
        return error.status >= 500 or error.status in (408, 429)
    return isinstance(error, UnreachableError | LostError)
