"""Builds the parts of a request as a host would."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import Any

from .activity import Json

_ROOT = {"recordType": "meta", "identity": {"kind": "unstable"}}


def fill_params(adapter_type: str | None, method: str, params: Json, now: float) -> Json:
    """Adds the params that `lf call` adds."""
    defaults: Json
    match method:
        case "createRecord" | "updateRecord" | "deleteRecord" | "linkRecords" | "unlinkRecords":
            time = datetime.fromtimestamp(now, timezone.utc).isoformat(timespec="milliseconds")
            source, time = {"type": "structured_input"}, time.replace("+00:00", "Z")
            defaults = {"mutationContext": {"source": source, "occurredAt": time}}
        case "resolveEntity":
            defaults = {"candidates": [], "constraints": {"any": []}}
        case "getRelated" | "iterateRelatedPage" | "iterateRelated":
            defaults = {"position": _ROOT, "direction": "outgoing"}
        case "edgesFrom":
            defaults = {"position": _ROOT}
        case "getFieldValue":
            defaults = {}
        case "poll" if "edge" not in params:
            defaults = {"config": {}}
        case _:
            return params
    filled = defaults | params
    if isinstance(filled.get("position"), dict):
        filled["position"] = {"adapterType": adapter_type} | filled["position"]
    return filled


def check_declared(manifest: Mapping[str, Any], names: Iterable[str], *keys: str) -> None:
    """A host passes on only what the manifest declares under `keys`, so a test must not do more."""
    declared = {entry["name"] for key in keys for entry in manifest.get(key, [])}
    for name in names:
        if name not in declared:
            raise ValueError(
                f'no host would send "{name}"; declare it in the module\'s `{keys[0]}`'
            )
