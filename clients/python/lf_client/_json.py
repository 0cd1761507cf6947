"""JSON in which numbers keep every digit, as they do on their way through the host."""

import json
import secrets
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, ClassVar


class _LongFloat(float):
    """A number with more digits than a float holds. It prints, and is sent, as it was written."""

    is_in_use: ClassVar[bool] = False
    digits: str

    def __repr__(self) -> str:
        return self.digits


def decode(text: bytes) -> Any:
    return _DECODER.decode(text.decode())


def encode(value: object) -> bytes:
    """Also takes a `Decimal`, and any `Mapping`."""
    # The standard encoder has no hook for numbers, so a random string holds each one's place.
    numbers: list[str] = []
    placeholder = ""

    def convert(item: object) -> object:
        nonlocal placeholder
        if isinstance(item, Mapping):
            return _with_decimals(dict(item))
        if not (isinstance(item, Decimal) and item.is_finite()):
            raise TypeError(f"a {type(item).__name__} is not JSON; convert it first")
        numbers.append(str(item))
        placeholder = placeholder or secrets.token_hex(16)
        return placeholder

    value = _with_decimals(value) if _LongFloat.is_in_use else value
    text = json.dumps(
        value, default=convert, ensure_ascii=False, allow_nan=False, separators=(",", ":")
    )
    if numbers:
        parts = zip(text.split(f'"{placeholder}"'), [*numbers, ""], strict=True)
        text = "".join(part + number for part, number in parts)
    # Half of a surrogate pair has no UTF-8, and is written as its escape.
    return text.encode(errors="backslashreplace")


def _parse_float(digits: str) -> float:
    number = float(digits)
    if repr(number) == digits or Decimal(repr(number)) == Decimal(digits):
        return number
    _LongFloat.is_in_use = True
    long = _LongFloat(digits)
    long.digits = digits
    return long


def _with_decimals(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_decimals(item) for item in value]
    return Decimal(value.digits) if isinstance(value, _LongFloat) else value


_DECODER = json.JSONDecoder(parse_float=_parse_float)
