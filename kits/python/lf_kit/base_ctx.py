"""The members of `ctx` that never wait, and so are the same in sync and async handlers."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .credentials import Credential
from .door import Door, doors_url, host_door
from .extras import Extras
from .host import Host
from .masked import Masked
from .push import prepare_push
from .text import one_line


class BaseCtx:
    """What `Ctx` and `AsyncCtx` share. A helper that takes either can name this type."""

    def __init__(
        self, host: Host, request: Mapping[str, Any], install: str, team: str | None, extras: Extras
    ) -> None:
        scope, credential = request.get("cacheScopeId"), request.get("credential")
        limits = request.get("hostLimits")
        self._host = host
        self._method: str = request["method"]
        self._install = install
        self._extras = extras
        self._limits = Door(host, "limits", limits["url"], limits["ticket"]) if limits else None

        self.settings: dict[str, Any] = Masked(request.get("settings", {}))
        """The install's settings, by name."""
        self.credential = (
            Credential(credential["name"], Masked(credential["fields"])) if credential else None
        )
        """The credential that the connection names, if any, with the updates so far."""
        self.team = team
        """The calling team, as the caller states it. It is not authenticated."""
        self.cache_scope_id: str | None = None if scope == "<none>" else scope
        """An opaque name to scope a cache by; `None` outside a run."""
        self.inbound_url: str | None = request.get("inbound", {}).get("url")
        """The URL at which the install's webhooks arrive, if the module declares `inbound`."""
        self.host_release: str | None = request.get("hostRelease")
        """In a core module, the host's own version."""
        self.extracted_context: dict[str, Any] = {}
        """In a plugin, the fields that the caller has extracted so far."""
        self.connection: dict[str, Any] = {}
        """In an action, the connection's fields."""
        self.action: dict[str, Any] = {}
        """In an action: `step`, `attempt`, `timeoutMs`, `dryRun` and any `idempotencyKey`."""
        self.has_host = doors_url(host, install) is not None
        """Whether there is a host. Without one, a push fails as `host_unavailable`."""

    def now(self) -> float:
        """Returns `time.time()`, or in a test the time of the test's clock."""
        return self._host.now()

    def offer_bytes(self, data: bytes) -> str:
        """Returns a URL for `resolveFileRef` that serves `data` once, within a minute."""
        return self._host.offers.add_bytes(data)

    def offer_file(self, path: str | os.PathLike[str]) -> str:
        """Like `offer_bytes`, but opens the file at `path` now and streams it."""
        return self._host.offers.add_file(path)

    def update_credential(self, fields: Mapping[str, str | None]) -> None:
        """Makes the host store new values for the call's credential, even if the call fails.

        A field that is `None` stays as it is. It raises `Error`, and changes nothing, if the call
        carries no credential or a field is not declared.
        """
        self._extras.update_credential(self.credential, fields)

    def charge(self, microdollars: float, label: str) -> None:
        """Records what the call spent on a paid service, even if the call fails."""
        self._extras.charge(microdollars, label)

    def retry_after(self, seconds: float) -> None:
        """Asks the host to hold further calls, even if this one fails. The longest delay wins."""
        self._extras.retry_after(seconds)

    def log(self, *values: object) -> None:
        """Writes one line to stderr, after the call's method."""
        self._host.log(one_line(f"{self._method}: {' '.join(map(str, values))}"))

    def _door(self, name: str, purpose: str) -> Door:
        return host_door(self._host, self._install, name, purpose)

    def _prepare_push(
        self, door: str, key: str, items: Iterable[object], using: str | None = None
    ) -> Callable[[], int]:
        return prepare_push(self._door(door, f"send {key} to"), key, items, using)
