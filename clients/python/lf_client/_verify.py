"""Checks a `fire` post, as Standard Webhooks specifies."""

import base64
import hmac
import re
import time
from collections.abc import Iterable
from typing import Any, Protocol

from . import _json
from .errors import SetupError, SignatureError
from .types import Receipt

_KEY = re.compile("(?:whsec_)?((?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4})={0,2}")


class _Headers(Protocol):
    def items(self) -> Iterable[tuple[str, Any]]: ...


def verify(key: str, headers: _Headers, body: bytes | str, *, tolerance: float = 300) -> Receipt:
    """Checks a `fire` post and returns its receipt, or raises `SignatureError`.

    `body` must be exactly what was posted. Its timestamp must be within `tolerance` seconds of now.
    """
    secret = _KEY.fullmatch((key or "").strip())
    if not secret:
        raise SetupError("the signing key must be `whsec_…`, from `lf events key`")
    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("`verify` needs the body exactly as it came, and not parsed")
    content = _encode(body) if isinstance(body, str) else bytes(body)
    id, timestamp, signatures = (
        _header(headers, f"webhook-{name}") for name in ("id", "timestamp", "signature")
    )
    now = time.time()
    if not (re.fullmatch(b"[0-9]{1,20}", timestamp) and abs(now - int(timestamp)) <= tolerance):
        raise SignatureError("the post's timestamp is too far from now; it may be a replay")
    signed = b".".join([id, timestamp, content])
    digest = hmac.digest(base64.b64decode(secret[1] + "=="), signed, "sha256")
    wanted = b"v1," + base64.b64encode(digest)
    if not any(hmac.compare_digest(given, wanted) for given in signatures.split()):
        raise SignatureError("the post was not signed with this key, or has been changed")
    receipt: Receipt = _json.decode(content)
    return receipt


def _header(headers: _Headers, name: str) -> bytes:
    value = " ".join(str(value) for key, value in headers.items() if key.lower() == name)
    if not value:
        raise SignatureError(f"the post has no {name} header")
    return _encode(value)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
