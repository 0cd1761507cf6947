"""Calls the host's doors, and turns their error responses into exceptions."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from .errors import Error, InternalError
from .event_loop import refuse_to_block
from .host import Host
from .text import decode, encode

# Reached only if the host hangs: the host's own wait for its store is shorter.
_DOOR_TIMEOUT = 300
# A slot's work can take minutes.
SLOT_TIMEOUT = 3600
_DOORS_PATH = "/api/public/adapter/"
# At these doors, some hosts take only the secret that they call the module with.
_PUSH_DOORS = ("emit", "wake")
# These codes reach the handler unchanged, so that it can recover from them.
_RECOVERABLE_CODES = ("browser_slot_empty", "ocr_slot_empty", "unsupported_type")


def doors_url(host: Host, declared: str) -> str | None:
    """Returns the base URL of the host's doors, or `None` if there is no host.

    The URL ends in the install's name, taken from `LF_KV_URL`, or else in the `declared` name.
    """
    kv, url = host.variables.get("LF_KV_URL", ""), host.variables.get("LF_HOST_URL")
    if _DOORS_PATH in kv and kv.endswith("/kv"):
        return kv.removesuffix("/kv")
    return url.rstrip("/") + _DOORS_PATH + declared if url else None


def host_door(host: Host, declared: str, name: str, purpose: str) -> "Door":
    if doors := doors_url(host, declared):
        return Door(host, name, f"{doors}/{name}", host.variables.get("LF_HOST_TOKEN", ""))
    message = f"no host to {purpose}: LF_HOST_URL is not set; run the module under `lf up`"
    raise Error("host_unavailable", message)


class Door:
    # Set once a host has taken `MODULE_TOKEN` at a push door, after it refused its own token.
    _pushes_with_secret = False

    def __init__(self, host: Host, name: str, url: str, bearer: str) -> None:
        self._host = host
        self.name = name
        self._url = url
        self._bearer = bearer

    def call(self, **request: object) -> Any:
        return decode(self.post(encode(request)))

    def post(self, body: bytes, timeout: float = _DOOR_TIMEOUT) -> bytes:
        return self.check(*self.send(body, timeout))

    def send(self, body: bytes, timeout: float) -> tuple[int, bytes]:
        """Sends `body` again only after a 401: a request that broke off may have taken effect."""
        refuse_to_block()
        secret = self._host.variables.get("MODULE_TOKEN") if self.name in _PUSH_DOORS else None
        first = secret if secret and Door._pushes_with_secret else self._bearer
        status, answer = self._exchange(first, body, timeout)
        if status == HTTPStatus.UNAUTHORIZED and secret and secret != first:
            status, answer = self._exchange(secret, body, timeout)
            Door._pushes_with_secret = status != HTTPStatus.UNAUTHORIZED
        return status, answer

    def _exchange(self, bearer: str, body: bytes, timeout: float) -> tuple[int, bytes]:
        url = urlsplit(self._url)
        if url.scheme not in ("http", "https"):
            raise self.error("has a URL that is not http or https", retryable=False)
        headers = {"authorization": f"Bearer {bearer}", "content-type": "application/json"}
        try:
            with self._host.request(self._url, timeout, body, headers) as response:
                return response.status, response.read()
        except OSError as cause:
            raise self.error(f"at {url.netloc} did not answer: {cause}") from cause

    def check(self, status: int, answer: bytes) -> bytes:
        """Returns `answer` if the status is a 2xx, and raises `Error` otherwise."""
        if 200 <= status < 300:
            return answer
        summary, details = _parse_error(status, answer)
        error = self.error(f"refused: {summary}", retryable=status >= 500)
        match details:
            case {"error": code} if code in _RECOVERABLE_CODES:
                raise Error(code, error.message)
            case {"retryAfter": int(seconds) | float(seconds)} if seconds >= 0:
                error.retryable, error.retry_after = True, seconds
            case {"retryable": bool(retryable)}:
                error.retryable = retryable
        raise error

    def error(self, problem: str, *, retryable: bool = True) -> InternalError:
        # The door's code is dropped: a host reads `unauthorized` as a refused provider credential.
        return InternalError(f"the {self.name} door {problem}", retryable=retryable)


def _parse_error(status: int, body: bytes) -> tuple[str, object]:
    """Returns a summary of an error response, and its body if that is JSON."""
    try:
        details = decode(body)
        summary = ": ".join(filter(None, [details["error"], details.get("message")]))
        summary += "".join(map("; {path}: {message}".format_map, details.get("issues", [])))
        return summary, details
    except (ValueError, TypeError, KeyError):
        return f"status {status}", None
