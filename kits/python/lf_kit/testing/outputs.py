"""Checks what a module sends, by the shapes that a host checks it by. A fault is a `BadRequest`."""

import json
from pathlib import Path
from typing import Any

from ..errors import BadRequest
from ..shapes import Shape, check

# The shapes of an event, of an arrival, and of each method's result.
_RESULTS: dict[str, Shape] = json.loads(Path(__file__).with_name("outputs.json").read_bytes())
_EVENTS: Shape = {"is": "list", "of": _RESULTS.pop("event")}
_ARRIVALS: Shape = {"is": "list", "of": _RESULTS.pop("arrival")}


def check_result(method: str, result: Any) -> None:
    if method in _RESULTS:
        check(_RESULTS[method], result, "result")
    if method in ("poll", "preprocessInbound", "checkInbound"):
        check_arrivals(result.get("arrivals") or [])


def check_events(events: object) -> None:
    check(_EVENTS, events, "events")


def check_arrivals(arrivals: Any) -> None:
    check(_ARRIVALS, arrivals, "arrivals")
    for index, arrival in enumerate(arrivals):
        for key in ("edge", "key") if arrival.get("gone") else ("edge", "landing", "identity"):
            if not arrival.get(key):
                raise BadRequest(f"arrivals[{index}].{key}", "missing or empty")
