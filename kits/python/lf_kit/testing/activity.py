"""What a fake host keeps for a test to assert on."""

from collections.abc import Mapping
from typing import Any

from ..text import decode, encode
from .provider import SentRequest

Json = dict[str, Any]


class Activity:
    """What a module has done in all its calls so far. Lists are in order."""

    def __init__(self, kv: Mapping[str, object]) -> None:
        self.kv: Json = decode(encode(dict(kv)))
        """The install's state. A test may change it."""
        self.emitted: list[Json] = []
        """The events of `ctx.emit`, each with `using` if that was given."""
        self.arrived: list[Json] = []
        """The arrivals of `ctx.arrive`, each with `using` if that was given."""
        self.woken: list[str] = []
        """The keys of `ctx.wake`."""
        self.requests: list[SentRequest] = []
        """The requests of `ctx.fetch`, and those that came to `provider_url`."""
        self.permits = 0
        """How many permits were taken. They count only if the module declares `host_limits`."""
        self.throttles: list[float] = []
        """The pauses reported on permits, in seconds. The fake host does not wait them out."""
        self.charges: list[Json] = []
        """Each `{microdollars, label}` of the answers."""
        self.credential_updates: list[dict[str, str]] = []
        """The fields that each answer changed in the credential."""
        self.retry_after: float | None = None
        """The pause that the latest answer asked for, in seconds."""
        self.invalidated: list[Json] = []
        """The `{plugin, args}` of each `ctx.invalidate_plugin`."""
        self.logs: list[str] = []
        """The lines of `ctx.log`."""
