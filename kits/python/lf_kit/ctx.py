"""The `ctx` argument of a handler: the call's data, and access to the host."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from .browser import Browser
from .credentials import Credential
from .door import SLOT_TIMEOUT, Door, doors_url, host_door
from .extras import Extras
from .files import download, offers, replacing
from .kv import Kv
from .limits import Permit
from .masked import Masked
from .push import push
from .response import Response
from .text import decode, encode, log_line, one_line


class Ctx:
    """The context of one call."""

    def __init__(
        self, request: Mapping[str, Any], install: str, team: str | None, extras: Extras
    ) -> None:
        scope, credential = request.get("cacheScopeId"), request.get("credential")
        limits, kv_url = request.get("hostLimits"), os.environ.get("LF_KV_URL")
        self._method: str = request["method"]
        self._install = install
        self._extras = extras
        self._limits = Door("limits", limits["url"], limits["ticket"]) if limits else None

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
        self.kv = Kv(Door("kv", kv_url, os.environ.get("LF_HOST_TOKEN", "")) if kv_url else None)
        """The install's own state."""
        self.has_host = doors_url(install) is not None
        """Whether there is a host. Without one, a push fails as `host_unavailable`."""
        self.browser = Browser(scope or "<none>", extras)
        """The host's browser."""

    def arrive(self, arrivals: Iterable[Mapping[str, object]], using: str | None = None) -> int:
        """Reports arrivals on listenable edges, and returns their number. Commit first.

        `using` names the connection that they belong to, which a module with several connections
        must give. They are sent again as events are, and the host drops the repeats.
        """
        return push(self._install, "wake", "arrivals", arrivals, using)

    def emit(self, events: Iterable[Mapping[str, object]], using: str | None = None) -> int:
        """Sends events, and returns the number of receipts: one per event and selecting listen.

        It works after the call has answered too, from any thread. A batch that meets a 5xx or a
        broken connection is sent again for up to 30 s, so an event without an `idempotencyKey` may
        be delivered twice. `using` names the connection that the events belong to.
        """
        return push(self._install, "emit", "events", events, using)

    def wake(self, keys: Iterable[str]) -> int:
        """Makes the host resolve the awaits on these keys, and returns how many. Commit first."""
        return push(self._install, "wake", "keys", keys)

    def invalidate_plugin(self, plugin: str, args: Mapping[str, object] | None = None) -> None:
        """Makes a host that caches a plugin's answers forget them all, or the one for `args`."""
        door = host_door(self._install, "plugins", "invalidate a plugin at")
        params = {"plugin": plugin} if args is None else {"plugin": plugin, "args": dict(args)}
        door.call(method="plugins.invalidate", params=params)

    def models(self, request: Mapping[str, object]) -> dict[str, Any]:
        """Calls the host's models, and adds the cost to the answer. Requires `host_models`.

        It takes the params of `models.call`, and returns `{text, data?, cost, usage?}`.
        """
        return self._call_slot("models", request)

    def ocr(self, request: Mapping[str, object]) -> dict[str, Any]:
        """Reads an image or a scanned PDF with the host's OCR, and adds the cost to the answer.

        It takes the params of `ocr.read`, whose `bytes` may be `bytes` or base64, and returns
        `{text, pages, cost}`.
        """
        from base64 import b64encode

        if isinstance(data := request.get("bytes"), bytes | bytearray | memoryview):
            request = {**request, "bytes": b64encode(data).decode()}
        return self._call_slot("ocr", request)

    def _call_slot(self, name: str, request: Mapping[str, object]) -> dict[str, Any]:
        door = host_door(self._install, name, f"ask for {name}")
        status, answer = door.send(encode(dict(request)), SLOT_TIMEOUT)
        with suppress(ValueError):
            self._extras.add_cost_of(decode(answer))
        return dict(decode(door.check(status, answer)))

    def read_file(self, file: Mapping[str, object]) -> bytes:
        """Returns the bytes of a file ref. The ref's `url` is valid only during the call."""
        with download(file) as chunks:
            return b"".join(chunks)

    def save_file(self, file: Mapping[str, object], path: str | os.PathLike[str]) -> int:
        """Streams a file ref to `path`, and returns its size. A failure leaves it as it was."""
        with replacing(path) as out, download(file) as chunks:
            return sum(map(out.write, chunks))

    def offer_bytes(self, data: bytes) -> str:
        """Returns a URL for `resolveFileRef` that serves `data` once, within a minute."""
        return offers.add_bytes(data)

    def offer_file(self, path: str | os.PathLike[str]) -> str:
        """Like `offer_bytes`, but opens the file at `path` now and streams it."""
        return offers.add_file(path)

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
        log_line(one_line(f"{self._method}: {' '.join(map(str, values))}"))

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
        """Makes a request within the module's limits, and returns the response whatever its status.

        The method is POST with a `body` or `json`, else GET. Each redirect takes a permit too.
        A 429 is reported to the host and not retried. `timeout` bounds each read, in seconds.
        """
        from .fetch import Request, fetch

        lowercased = {name.lower(): value for name, value in headers.items()}
        if json is not None:
            if body is not None:
                raise TypeError("give `body` or `json`, not both")
            body = encode(json)
            lowercased.setdefault("content-type", "application/json")
        data = body.encode() if isinstance(body, str) else body
        verb = method.upper() if method else "GET" if data is None else "POST"
        return fetch(Request(verb, url, lowercased, data, timeout), self._limits, self.retry_after)
