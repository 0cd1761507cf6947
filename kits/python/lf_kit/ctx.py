"""What a handler knows of its call, and what it can ask of the host."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .door import Door
from .kv import Kv
from .limits import Permit
from .response import Response
from .text import encode, one_line, report


class Credential(NamedTuple):
    """Who the call acts as at the provider."""

    name: str
    fields: dict[str, str]

    def __repr__(self) -> str:
        """Leaves out the fields, which hold secrets."""
        return f"Credential(name={self.name!r})"


class Ctx:
    """The context of one call."""

    def __init__(self, request: Mapping[str, Any], team: str | None) -> None:
        scope, credential = request.get("cacheScopeId"), request.get("credential")
        limits, kv_url = request.get("hostLimits"), os.environ.get("LF_KV_URL")
        self._method: str = request["method"]
        self._limits = Door("limits", limits["url"], limits["ticket"]) if limits else None

        self.settings: dict[str, Any] = request.get("settings", {})
        """The install's settings, by name."""
        self.credential = (
            Credential(credential["name"], credential["fields"]) if credential else None
        )
        """The credential that the connection names, if any."""
        self.team = team
        """The team whose install is calling. It is the caller's word, not a credential."""
        self.cache_scope_id: str | None = None if scope == "<none>" else scope
        """An opaque name to scope a cache by; `None` outside a run."""
        self.extracted_context: dict[str, Any] = {}
        """In a plugin, the fields that the caller has extracted so far."""
        self.kv = Kv(Door("kv", kv_url, os.environ.get("LF_HOST_TOKEN", "")) if kv_url else None)
        """The install's own state."""
        self.retry_after: float | None = None
        """The seconds of quiet that this call's answer asks the host for."""

    def log(self, *values: object) -> None:
        """Writes one line to stderr, after the call's method."""
        report(one_line(f"{self._method}: {' '.join(map(str, values))}"))

    def permit(self) -> Permit:
        """Waits until the module's limits allow one request to its provider."""
        return Permit(self._limits)

    def fetch(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: Mapping[str, str] = {},
        body: bytes | str | None = None,
        json: object = None,
        timeout: float = 30,
    ) -> Response:
        """Makes a request within the module's limits, and gives the response whatever its status.

        The method is POST with a `body` or `json`, else GET. Each redirect takes a permit too.
        A 429 is reported to the host and not retried. `timeout` bounds each silence, in seconds.
        """
        from .fetch import Request, follow

        named = {name.lower(): value for name, value in headers.items()}
        if json is not None:
            if body is not None:
                raise TypeError("give `body` or `json`, not both")
            body = encode(json)
            named.setdefault("content-type", "application/json")
        data = body.encode() if isinstance(body, str) else body
        verb = method.upper() if method else "GET" if data is None else "POST"
        return follow(Request(verb, url, named, data, timeout), self._limits, self._ask_for_quiet)

    def _ask_for_quiet(self, seconds: float) -> None:
        self.retry_after = max(seconds, self.retry_after or 0)
