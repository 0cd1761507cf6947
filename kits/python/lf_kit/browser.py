"""Calls the host's `browser` slot, which takes request envelopes at its own URL."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .door import SLOT_TIMEOUT, Door
from .errors import Error, InternalError
from .extras import Extras
from .host import Host
from .text import decode, encode


class Browser:
    """Opens browser sessions, and adds their cost to the call's answer."""

    def __init__(self, host: Host, scope: str, extras: Extras) -> None:
        self._host = host
        self._scope = scope
        self._extras = extras

    def open(self, options: Mapping[str, object] = {}) -> "Session":
        """Takes `viewport` and `userAgent`. Raises `browser_slot_empty` if there is no browser."""
        return Session(self, self._call("browser.open", **options)["session"])

    def _call(self, method: str, /, **params: object) -> Any:
        url = self._host.variables.get("LF_BROWSER_URL")
        if not url:
            raise Error(
                "browser_slot_empty",
                "no browser: LF_BROWSER_URL is not set; "
                "name a module as `browser` under `core:` in lf.yaml",
            )
        door = Door(self._host, "browser", url, self._host.variables.get("LF_BROWSER_TOKEN", ""))
        head = {"protocolVersion": "2", "method": method, "cacheScopeId": self._scope}
        answer = decode(door.post(encode({**head, "params": params}), SLOT_TIMEOUT))
        self._extras.add_cost_of(answer)
        if not answer["ok"]:
            raise _browser_error(method, answer["error"])
        self._extras.add_cost_of(answer.get("result"))
        return answer.get("result")


class Session:
    """One page in the browser. Sessions are limited, so use `with`, which closes the session."""

    def __init__(self, browser: Browser, session: str) -> None:
        self._call = browser._call
        self._id = session

    def page(self, op: str, *args: object) -> dict[str, Any]:
        """Runs `op` on the page, such as `goto` with a URL. Returns `{value?, bytes?, url}`."""
        return dict(self._call("browser.page", session=self._id, op=op, args=args))

    def at(self, locator: Sequence[Mapping[str, object]], op: str, *args: object) -> dict[str, Any]:
        """Runs `op`, such as `click`, on what `locator` finds: `[{"selector": …}, …]`."""
        return dict(self._call("browser.page", session=self._id, op=op, args=args, locator=locator))

    def close(self) -> None:
        self._call("browser.close", session=self._id)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        # An error from closing must not hide the exception that ended the block.
        with suppress(*([Error] if raised else [])):
            self.close()


def _browser_error(method: str, error: Mapping[str, Any]) -> Error:
    """Keeps the browser's code, unless a host would read it as a refused provider credential."""
    message, retryable = f"{method}: {error['message']}", bool(error.get("retryable"))
    if error["code"] in ("unauthorized", "credential_refused"):
        return InternalError(message, retryable=retryable)
    return Error(error["code"], message, retryable=retryable)
