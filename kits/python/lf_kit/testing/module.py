"""`TestModule`, which plays the host's part in a call."""

import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..credentials import Credential
from ..errors import BadRequest, Error, HttpError
from ..event_loop import spawn
from ..module import Module
from ..offers import OFFERS_PATH
from ..text import decode, encode
from .activity import Activity, Json
from .clock import Clock, Time
from .doors import Doors, Slot
from .host import DOORS_URL, FakeHost
from .loopback import LoopbackServer
from .outputs import check_result
from .provider import FakeProvider, Provider
from .request import check_declared, fill_params


class TestModule(Activity):
    """A module with a fake host of its own. Threads may share it, and there is nothing to close.

    The module must declare its `settings` and its `credential`. `kv` is its state at first, and
    `now` stops its clock. `provider` answers `ctx.fetch`, which otherwise reaches only loopback.
    `models`, `ocr` and `browser` answer for those slots, which are otherwise empty.
    """

    # Without this, pytest would take the class for a group of tests.
    __test__ = False

    def __init__(
        self,
        module: Module,
        *,
        settings: Mapping[str, object] = {},
        credential: Credential | None = None,
        kv: Mapping[str, object] = {},
        now: Time | None = None,
        provider: Provider | None = None,
        models: Slot | None = None,
        ocr: Slot | None = None,
        browser: Slot | None = None,
        team: str | None = None,
        cache_scope_id: str | None = None,
    ) -> None:
        super().__init__(kv)
        self.settings = dict(settings)
        """What the next call carries as its settings."""
        self.credential = credential
        """What the next call carries as its credential. The module's updates are applied to it."""
        self.clock = Clock()
        if now is not None:
            self.clock.set(now)
        self._team = team
        self._cache_scope_id = cache_scope_id
        self._provider = FakeProvider(provider, self.requests)
        doors = Doors(self, {"models": models, "ocr": ocr, "browser": browser})
        self._host = FakeHost(doors, self._provider, self.clock, self.logs)
        self._service = module._service(self._host)
        doors.may_use_models = bool(self._service.manifest.get("hostModels"))

    def call(self, method: str, params: Mapping[str, object] = {}) -> Any:
        """Calls a method, with the params that `lf call` would add, and returns its result.

        It waits for an `async def` handler too. A failure raises `Error`, whose code is
        `invalid_result` if a host would refuse the result's shape.
        """
        answer = decode(self._service.answer(encode(self._request(method, params)), self._team))
        self.charges += answer.get("cost", [])
        self.retry_after = answer.get("retryAfter")
        if update := answer.get("credentialUpdate"):
            self._update_credential(update["fields"])
        if not answer["ok"]:
            raise Error(**answer["error"])
        try:
            check_result(method, answer["result"])
        except BadRequest as fault:
            raise Error("invalid_result", f"{method}: {fault.message}") from None
        if method == "refreshCredential":
            self._update_credential(answer["result"]["fields"])
        return answer["result"]

    @cached_property
    def provider_url(self) -> str:
        """Where `provider` is served on loopback, for a module with an HTTP client of its own."""
        server = LoopbackServer(self._provider.answer)
        weakref.finalize(self, spawn, server.shutdown).atexit = False
        return server.url

    def file(
        self, content: bytes | str, *, name: str | None = None, content_type: str | None = None
    ) -> Json:
        """Returns a file ref to pass in params, for `ctx.read_file` and `ctx.save_file`."""
        data = content.encode() if isinstance(content, str) else content
        ref = {"__brand": "FileRef", "name": name, "contentType": content_type, "size": len(data)}
        given = {key: value for key, value in ref.items() if value is not None}
        return given | {"url": self._host.add_file(data)}

    def download(self, url: str) -> bytes:
        """Returns the bytes that the module offers at `url`. An offer can be read once."""
        try:
            offer = self._host.offers.take(OFFERS_PATH + url.rpartition(OFFERS_PATH)[2])
        except HttpError as error:
            raise Error(error.code, error.message) from None
        with offer.content:
            return offer.content.read()

    def _request(self, method: str, params: Mapping[str, object]) -> Json:
        manifest, credential = self._service.manifest, self.credential
        if not isinstance(credential, Credential | None):
            raise TypeError('give the credential as `lf_kit.Credential("name", {"field": "…"})`')
        check_declared(manifest, self.settings, "settings", "positionArgs")
        check_declared(manifest, [credential.name] if credential else [], "credentials")
        limits = {"url": f"{DOORS_URL}/limits", "ticket": "test"}
        return {
            "method": method,
            "cacheScopeId": self._cache_scope_id,
            "params": fill_params(
                manifest.get("adapterType"), method, {**params}, self.clock.now()
            ),
            "settings": self.settings,
            "credential": credential._asdict() if credential else None,
            "hostLimits": limits if manifest.get("hostLimits") else None,
            "inbound": {"url": f"{DOORS_URL}/inbound"} if "inbound" in manifest else None,
        }

    def _update_credential(self, fields: dict[str, str]) -> None:
        self.credential_updates.append(fields)
        if old := self.credential:
            self.credential = Credential(old.name, old.fields | fields)
