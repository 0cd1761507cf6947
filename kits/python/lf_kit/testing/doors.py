"""The doors of a fake host. They keep what a module sends, and refuse what a host would refuse."""

import threading
from base64 import b64decode
from collections.abc import Callable, Mapping

from ..errors import Error
from ..shapes import TEXT, check
from .activity import Activity, Json
from .kv import answer_kv
from .outputs import check_arrivals, check_events

Slot = Callable[[Json], Json]


class Doors:
    def __init__(self, activity: Activity, slots: Mapping[str, Slot | None]) -> None:
        self._activity = activity
        self._slots = slots
        self._lock = threading.Lock()
        self.may_use_models = False

    def answer(self, door: str, body: Json) -> Json:
        """Raises `Error` to refuse."""
        if door in self._slots:
            return self._ask_slot(door, body)
        doors = {
            "kv": self._kv,
            "emit": self._emit,
            "wake": self._wake,
            "limits": self._limits,
            "plugins": self._plugins,
        }
        with self._lock:
            return doors[door](body)

    def _kv(self, body: Json) -> Json:
        return answer_kv(self._activity.kv, body)

    def _emit(self, body: Json) -> Json:
        check_events(body["events"])
        self._activity.emitted += _with_connection(body["events"], body)
        return {"accepted": len(body["events"])}

    def _wake(self, body: Json) -> Json:
        keys, arrivals = body.get("keys", []), body.get("arrivals", [])
        check({"is": "list", "of": TEXT}, keys, "keys")
        check_arrivals(arrivals)
        self._activity.woken += keys
        self._activity.arrived += _with_connection(arrivals, body)
        return {"accepted": len(keys) + len(arrivals)}

    def _limits(self, body: Json) -> Json:
        if body["op"] == "throttle":
            self._activity.throttles.append(body["retryAfterMs"] / 1000)
        if body["op"] != "acquire":
            return {}
        self._activity.permits += 1
        return {"outcome": "granted", "permit": str(self._activity.permits)}

    def _plugins(self, body: Json) -> Json:
        self._activity.invalidated.append(body["params"])
        return {"result": None}

    def _ask_slot(self, name: str, body: Json) -> Json:
        if name == "models" and not self.may_use_models:
            raise Error("forbidden", "declare `host_models`")
        if (slot := self._slots[name]) is None:
            raise Error(f"{name}_slot_empty", f"give `TestModule` the option `{name}`")
        if name == "models":
            return {"cost": [], **slot(body)}
        if name == "ocr":
            return {"pages": 1, "cost": [], **slot(body | {"bytes": b64decode(body["bytes"])})}
        is_step = body["method"] == "browser.page"
        return {"ok": True, "result": slot(body["params"]) if is_step else {"session": "test"}}


def _with_connection(items: list[Json], body: Json) -> list[Json]:
    return [item | {"using": body["using"]} for item in items] if "using" in body else items
