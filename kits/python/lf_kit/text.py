"""Encodes and decodes strict JSON, and escapes untrusted text for messages and logs."""

import json
import re
import sys
from contextlib import suppress
from typing import Any, NoReturn


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_PUNCTUATION = re.compile(r"\s*[{:,]\s*")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def decode(data: bytes) -> Any:
    return _DECODER.decode(data.decode("utf-8-sig"))


def encode(value: object) -> bytes:
    # UTF-8 cannot hold half a surrogate pair, and Python's escape for one is also JSON's.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def member_text(data: bytes, name: str) -> bytes | None:
    """Returns the source text of one value in a JSON object, so that no digit is rounded."""
    text, end = data.decode(), 0
    tokens = []
    while gap := _PUNCTUATION.match(text, end):
        token, end = _DECODER.raw_decode(text, gap.end())
        tokens.append((token, text[gap.end() : end]))
    pairs = zip(tokens[::2], tokens[1::2], strict=True)
    return next((source.encode() for (key, _), (_, source) in pairs if key == name), None)


def one_line(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def excerpt(text: str) -> str:
    return one_line(text[:80]) + ("…" if len(text) > 80 else "")


def log_line(text: str) -> None:
    """Writes a line to stderr at once, so that threads do not interleave. Ignores errors."""
    with suppress(OSError):
        sys.stderr.write(text + "\n")
        sys.stderr.flush()
