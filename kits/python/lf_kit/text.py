"""Encodes and decodes strict JSON, and escapes untrusted text for messages and logs."""

import json
import re
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn
from weakref import WeakValueDictionary


class _Exact(float):
    """A float that remembers how it was written, because it would print in another way."""

    text: str

    def __new__(cls, text: str) -> "_Exact":
        number = super().__new__(cls, text)
        number.text = text
        _exact_numbers[id(number)] = number
        return number

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return _Exact, (self.text,)

    def __repr__(self) -> str:
        return self.text


_exact_numbers: "WeakValueDictionary[int, _Exact]" = WeakValueDictionary()


def _read_float(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else _Exact(text)


def _read_int(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        # Python refuses to convert thousands of digits.
        return _Exact(text)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_DECODER = json.JSONDecoder(
    parse_float=_read_float, parse_int=_read_int, parse_constant=_refuse_constant
)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def decode(data: bytes) -> Any:
    """Reads JSON so that `encode` writes each number again with every digit."""
    return _DECODER.decode(data.decode("utf-8-sig"))


def encode(value: object) -> bytes:
    # UTF-8 cannot hold half a surrogate pair, and Python's escape for one is also JSON's.
    return _write(value).encode(errors="backslashreplace")


def _write(value: object) -> str:
    # The standard encoder is much faster, but it rounds an `_Exact` and refuses a `Decimal`.
    if not _exact_numbers:
        with suppress(TypeError):
            return _ENCODER.encode(value)
    parts: list[str] = []
    _write_exactly(value, parts)
    return "".join(parts)


def _write_exactly(value: object, parts: list[str]) -> None:
    if isinstance(value, _Exact) or (isinstance(value, Decimal) and value.is_finite()):
        parts.append(str(value))
    elif isinstance(value, dict) and value:
        for index, (key, item) in enumerate(value.items()):
            # The standard encoder decides which keys are allowed, and how they become strings.
            parts += "," if index else "{", _ENCODER.encode({key: 0})[1:-2]
            _write_exactly(item, parts)
        parts.append("}")
    elif isinstance(value, list | tuple) and value:
        for index, item in enumerate(value):
            parts.append("," if index else "[")
            _write_exactly(item, parts)
        parts.append("]")
    else:
        parts.append(_ENCODER.encode(value))


def one_line(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def excerpt(text: str) -> str:
    return one_line(text[:80]) + ("…" if len(text) > 80 else "")


def log_line(text: str) -> None:
    """Writes a line to stderr at once, so that threads do not interleave. Ignores errors."""
    with suppress(OSError):
        sys.stderr.write(text + "\n")
        sys.stderr.flush()
