"""Keeps secrets out of `repr` and `print`."""

from collections.abc import Collection, Mapping
from typing import Any

_SECRET_PARAMS = {
    "checkInbound": ("secret", "request"),
    "poll": ("connection",),
    "invokeAction": ("connection",),
}


class Masked(dict[str, Any]):
    """A `dict` that prints `[secret]` for the keys in `secret`, or for all of its keys."""

    def __init__(self, values: Mapping[str, Any], secret: Collection[str] | None = None) -> None:
        super().__init__(values)
        self._secret = secret

    def __repr__(self) -> str:
        secret = self if self._secret is None else self._secret
        return repr({key: "[secret]" if key in secret else self[key] for key in self})


def masked_params(method: str, params: Any) -> Any:
    """Masks the params that hold secrets. A slot's `open` has them in `settings`."""
    keys = _SECRET_PARAMS.get(method, ("settings",) if method.endswith(".open") else ())
    if not keys or not isinstance(params, dict):
        return params
    inner = {key: Masked(params[key]) for key in keys if isinstance(params.get(key), dict)}
    return Masked(params | inner, keys)
