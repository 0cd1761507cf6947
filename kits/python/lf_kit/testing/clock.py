"""Gives each module under test its own time."""

import time
from datetime import datetime, timezone

Time = datetime | str | float


class Clock:
    """What `ctx.now()` shows. It runs until it is first set or advanced. Timers stay real."""

    def __init__(self) -> None:
        self._time: float | None = None

    def now(self) -> float:
        """Returns the seconds since 1970."""
        return time.time() if self._time is None else self._time

    def set(self, to: Time) -> None:
        """Takes a `datetime`, ISO 8601, or seconds since 1970. A time with no zone is in UTC."""
        if isinstance(to, str):
            # Python 3.10 does not read `Z`.
            to = datetime.fromisoformat(to.replace("Z", "+00:00"))
        if isinstance(to, datetime):
            to = to.replace(tzinfo=to.tzinfo or timezone.utc).timestamp()
        self._time = to

    def advance(self, seconds: float) -> None:
        self.set(self.now() + seconds)
