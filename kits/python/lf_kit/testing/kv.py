"""Answers the kv door from a `dict`, within the host's limits."""

from ..errors import BadRequest
from ..kv import UNSET
from ..text import decode, encode
from .activity import Json

_MAX_KEY_BYTES = 1 << 10
_MAX_VALUE_BYTES = 256 << 10


def answer_kv(entries: Json, body: Json) -> Json:
    op, key = body["op"], body.get("key")
    if op == "list":
        keys = sorted(key for key in entries if key.startswith(body["prefix"]))
        return {"entries": [{"key": key, "value": entries[key]} for key in keys]}
    if not isinstance(key, str) or not key:
        raise BadRequest("key", "expected a string that is not empty")
    _check_size("key", key.encode(), _MAX_KEY_BYTES)
    if op == "get":
        return {"found": key in entries, "value": entries.get(key)}
    if op == "delete":
        return {"deleted": entries.pop(key, UNSET) is not UNSET}
    _check_size("value", encode(body["value"]), _MAX_VALUE_BYTES)
    # A test may have stored a value that JSON changes, such as a tuple.
    held = decode(encode(entries[key])) if key in entries else UNSET
    wrote = op == "set" or _comparable(held) == _comparable(body.get("expected", UNSET))
    if wrote:
        entries[key] = body["value"]
    return {"wrote": wrote}


def _comparable(value: object) -> object:
    """Keeps `true` apart from 1, which Python holds equal."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    return isinstance(value, bool), value


def _check_size(name: str, data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise BadRequest(name, f"{len(data)} bytes is over the {limit >> 10} KiB limit")
