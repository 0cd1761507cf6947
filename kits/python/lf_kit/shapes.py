"""Checks values against the protocol's shapes, in the format of `signatures.json`."""

import json
import math
import os
from collections.abc import Iterable
from typing import Any

from .errors import BadRequest
from .text import excerpt

Shape = dict[str, Any]

TEXT: Shape = {"is": "text"}
OBJECT: Shape = {"is": "object", "of": []}

# Each basic shape's Python types, and the text that follows "expected" in its error.
_BASIC_SHAPES: dict[str, tuple[tuple[type, ...], str]] = {
    "null": ((type(None),), "null"),
    "bool": ((bool,), "true or false"),
    "text": ((str,), "a string"),
    "word": ((str,), "a string"),
    "amount": ((int, float), "a number, zero or more"),
    "whole": ((int, float), "a whole number from {of[0]} to {of[1]}"),
    "list": ((list,), "an array"),
    "map": ((dict,), "an object"),
    "object": ((dict,), "an object"),
    "tagged": ((dict,), "an object"),
}
_TYPE_NAMES = {bool: "a boolean", str: "a string", list: "an array", dict: "an object"}


def params_by_method() -> dict[str, Shape]:
    with open(os.path.join(os.path.dirname(__file__), "signatures.json"), "rb") as table:
        return dict(json.load(table))


def record(required: dict[str, Shape], optional: dict[str, Shape] | None = None) -> Shape:
    """The shape of an object with these keys."""
    keys = (required | (optional or {})).items()
    return {
        "is": "object",
        "of": [{"name": name, "required": name in required, "shape": s} for name, s in keys],
    }


def check(shape: Shape, value: Any, path: str = "") -> None:
    """Raises `BadRequest` for the first fault. It names a wrong value's type, never the value."""
    match _parts(shape):
        case "any", _:
            pass
        case "nullable", inner:
            if value is not None:
                check(inner, value, path)
        case "listOr", [array, other]:
            check(array if isinstance(value, list) else other, value, path)
        case "flagOr", [flag, other]:
            if not (isinstance(value, dict) and value.get(flag) is True):
                check(other, value, path)
        case "keyOr", [key, present, absent]:
            has_key = isinstance(value, dict) and value.get(key) is not None
            check(present if has_key else absent, value, path)
        case kind, _ if _json_type(value) not in _BASIC_SHAPES[kind][0]:
            got = "null" if value is None else _TYPE_NAMES.get(type(value), "a number")
            raise BadRequest(path or "params", f"expected {_describe(shape)}, got {got}")
        case "list", items:
            for index, item in enumerate(value):
                check(items, item, f"{path}[{index}]")
        case "map", values:
            for name, item in value.items():
                check(values, item, _join_path(path, excerpt(name)))
        case "object", keys:
            _check_keys({key["name"]: key for key in keys}, value, path)
        case "tagged", [tag, variants]:
            check(_variant(tag, variants, value, path), value, path)
        case _ if not _in_range(shape, value):
            raise BadRequest(path or "params", f"expected {_describe(shape)}")


def _json_type(value: object) -> type:
    return float if isinstance(value, float) else type(value)


def _parts(shape: Shape) -> tuple[str, Any]:
    return shape["is"], shape.get("of")


def _check_keys(keys: dict[str, Any], value: dict[str, Any], path: str) -> None:
    for name, item in value.items():
        if (key := keys.get(name)) and (key["required"] or item is not None):
            check(key["shape"], item, _join_path(path, name))
    for name, key in keys.items():
        if key["required"] and name not in value:
            raise BadRequest(_join_path(path, name), f"missing; expected {_describe(key['shape'])}")


def _variant(tag: str, variants: list[tuple[str, Shape]], value: Any, path: str) -> Shape:
    for word, shape in variants:
        if value.get(tag) == word:
            return shape
    missing = "" if tag in value else "missing; "
    words = _quoted(word for word, _ in variants)
    raise BadRequest(_join_path(path, tag), f"{missing}expected one of {words}")


def _in_range(shape: Shape, value: Any) -> bool:
    match _parts(shape):
        case "word", words:
            return value in words
        case "amount", _:
            return bool(0 <= value < math.inf)
        case "whole", [least, most]:
            return isinstance(value, int) and bool(least <= value <= most)
    return True


def _describe(shape: Shape) -> str:
    match _parts(shape):
        case "any", _:
            return "a value"
        case "nullable", inner:
            return f"{_describe(inner)} or null"
        case "listOr", [array, other]:
            return f"{_describe(other)} or {_describe(array)}"
        case "flagOr" | "keyOr", _:
            return "an object"
        case "word", words:
            return f"one of {_quoted(words)}"
    return _BASIC_SHAPES[shape["is"]][1].format(of=shape.get("of"))


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def _join_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
