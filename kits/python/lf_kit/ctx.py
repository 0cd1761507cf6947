"""The `ctx` argument of a sync handler, whose members block until the host has answered."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from .base_ctx import BaseCtx
from .browser import Browser
from .door import SLOT_TIMEOUT, Door
from .extras import Extras
from .files import download, replacing
from .host import Host
from .kv import Kv
from .limits import Permit
from .response import Request, Response, build_request
from .text import decode, encode


class Ctx(BaseCtx):
    """The context of one call of a `def` handler. An `async def` handler gets an `AsyncCtx`."""

    def __init__(
        self, host: Host, request: Mapping[str, Any], install: str, team: str | None, extras: Extras
    ) -> None:
        super().__init__(host, request, install, team, extras)
        kv_url, token = host.variables.get("LF_KV_URL"), host.variables.get("LF_HOST_TOKEN", "")
        self.kv = Kv(Door(host, "kv", kv_url, token) if kv_url else None)
        """The install's own state."""
        self.browser = Browser(host, self.cache_scope_id or "<none>", extras)
        """The host's browser."""

    def arrive(self, arrivals: Iterable[Mapping[str, object]], using: str | None = None) -> int:
        """Reports arrivals on listenable edges, and returns their number. Commit first.

        `using` names the connection that they belong to, which a module with several connections
        must give. They are sent again as events are, and the host drops the repeats.
        """
        return self._prepare_push("wake", "arrivals", arrivals, using)()

    def emit(self, events: Iterable[Mapping[str, object]], using: str | None = None) -> int:
        """Sends events, and returns the number of receipts: one per event and selecting listen.

        It works after the call has answered too, from any thread. A batch that meets a 5xx or a
        broken connection is sent again for up to 30 s, so an event without an `idempotencyKey` may
        be delivered twice. `using` names the connection that the events belong to.
        """
        return self._prepare_push("emit", "events", events, using)()

    def wake(self, keys: Iterable[str]) -> int:
        """Makes the host resolve the awaits on these keys, and returns how many. Commit first."""
        return self._prepare_push("wake", "keys", keys)()

    def invalidate_plugin(self, plugin: str, args: Mapping[str, object] | None = None) -> None:
        """Makes a host that caches a plugin's answers forget them all, or the one for `args`."""
        door = self._door("plugins", "invalidate a plugin at")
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
        door = self._door(name, f"ask for {name}")
        status, answer = door.send(encode(dict(request)), SLOT_TIMEOUT)
        with suppress(ValueError):
            self._extras.add_cost_of(decode(answer))
        return dict(decode(door.check(status, answer)))

    def read_file(self, file: Mapping[str, object]) -> bytes:
        """Returns the bytes of a file ref. The ref's `url` is valid only during the call."""
        with download(self._host, file) as chunks:
            return b"".join(chunks)

    def save_file(self, file: Mapping[str, object], path: str | os.PathLike[str]) -> int:
        """Streams a file ref to `path`, and returns its size. A failure leaves it as it was."""
        with replacing(path) as out, download(self._host, file) as chunks:
            return sum(map(out.write, chunks))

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
        return self._fetch(build_request(url, method, headers, body, json, timeout))

    def _fetch(self, request: Request) -> Response:
        from .fetch import fetch

        return fetch(self._host, request, self._limits, self.retry_after)
