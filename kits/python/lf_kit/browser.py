"""The host's `browser` slot, which takes ordinary envelopes at an address of its own."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .door import SLOT_TIMEOUT, Door
from .errors import Error, Failure
from .extras import Extras
from .text import decode, encode


class Browser:
    """What it costs is added to the call's answer."""

    def __init__(self, scope: str, extras: Extras) -> None:
        self._scope = scope
        self._extras = extras

    def open(self, options: Mapping[str, object] = {}) -> "Session":
        """`options` may hold `viewport` and `userAgent`. It may fail as `browser_slot_empty`."""
        return Session(self, self._ask("browser.open", **options)["session"])

    def _ask(self, method: str, /, **params: object) -> Any:
        url = os.environ.get("LF_BROWSER_URL")
        if not url:
            raise Error(
                "browser_slot_empty",
                "no browser: LF_BROWSER_URL is not set; "
                "name a module as `browser` under `core:` in lf.yaml",
            )
        door = Door("browser", url, os.environ.get("LF_BROWSER_TOKEN", ""))
        head = {"protocolVersion": "2", "method": method, "cacheScopeId": self._scope}
        answer = decode(door.post(encode({**head, "params": params}), SLOT_TIMEOUT))
        self._extras.charge_as_in(answer)
        if not answer["ok"]:
            raise _failure(method, answer["error"])
        self._extras.charge_as_in(answer.get("result"))
        return answer.get("result")


class Session:
    """One page in the browser. A slot has few, so use it as a context manager, which closes it."""

    def __init__(self, browser: Browser, session: str) -> None:
        self._ask = browser._ask
        self._id = session

    def page(self, op: str, *args: object) -> dict[str, Any]:
        """Does `op` to the page, such as `goto` with a URL. Gives `{value?, bytes?, url}`."""
        return dict(self._ask("browser.page", session=self._id, op=op, args=args))

    def at(self, locator: Sequence[Mapping[str, object]], op: str, *args: object) -> dict[str, Any]:
        """Does `op`, such as `click`, to what `locator` finds: `[{"selector": …}, …]`."""
        return dict(self._ask("browser.page", session=self._id, op=op, args=args, locator=locator))

    def close(self) -> None:
        self._ask("browser.close", session=self._id)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        # A failure to close must not hide the one that ended the work.
        with suppress(*([Error] if raised else [])):
            self.close()


def _failure(method: str, error: Mapping[str, Any]) -> Error:
    """The browser's code is kept, unless a host would take it to mean this call's credential."""
    message, retryable = f"{method}: {error['message']}", bool(error.get("retryable"))
    if error["code"] in ("unauthorized", "credential_refused"):
        return Failure(message, retryable=retryable)
    return Error(error["code"], message, retryable=retryable)
