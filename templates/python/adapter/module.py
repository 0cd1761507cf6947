"""An adapter with one record type, kept in ctx.kv. Replace ctx.kv with calls to your own system."""

from typing import Any

from lf_kit import BadRequest, Ctx, Module

Json = dict[str, Any]

ADAPTER = "my_module"
TYPE = "Note"
FIELDS = ["Title", "Body"]
PREFIX = "note/"

module = Module(ADAPTER)


@module.method("listEntryPoints")
def list_entry_points(params: Json, ctx: Ctx) -> list[Json]:
    return [{"typeId": TYPE, "displayName": TYPE, "readable": True, "writable": True}]


@module.method("describe")
def describe(params: Json, ctx: Ctx) -> Json | None:
    if params["typeId"] != TYPE:
        return None
    text = {"kind": "string", "writable": True, "required": False}
    return {
        "typeId": TYPE,
        "displayName": TYPE,
        "fields": [{"fieldId": name, "displayName": name, **text} for name in FIELDS],
        "references": [],
        "deletable": True,
    }


@module.method("resolveEntity")
def resolve_entity(params: Json, ctx: Ctx) -> Json:
    """Nothing ever matches, so every write creates a record."""
    return {"candidates": []}


@module.method("createRecord")
def create_record(params: Json, ctx: Ctx) -> Json:
    check(params["recordType"], params["fields"])
    note_id = str(ctx.kv.update("last-id", lambda last: last + 1, default=0))
    ctx.kv.set(PREFIX + note_id, params["fields"])
    return {"adapterType": ADAPTER, "externalId": note_id, "data": params["fields"]}


@module.method("updateRecord")
def update_record(params: Json, ctx: Ctx) -> Json:
    check(params["recordType"], params["fields"])
    key = PREFIX + params["externalId"]
    # Retry if another call wrote in between.
    while (old := ctx.kv.get(key)) is not None:
        data = old | params["fields"]
        if ctx.kv.compare_and_set(key, old, data):
            return {"adapterType": ADAPTER, "externalId": params["externalId"], "data": data}
    return {"notFound": True}


@module.method("deleteRecord")
def delete_record(params: Json, ctx: Ctx) -> Json:
    check(params["recordType"], {})
    ctx.kv.delete(PREFIX + params["externalId"])
    return {}


@module.method("readRecord")
def read_record(params: Json, ctx: Ctx) -> Any:
    check(params["recordType"], {})
    return ctx.kv.get(PREFIX + params["externalId"])


@module.method("getFieldValue")
def get_field_value(params: Json, ctx: Ctx) -> Any:
    identity = params["position"]["identity"]
    note_id = identity.get("recordId")
    note = ctx.kv.get(PREFIX + note_id) if note_id else identity.get("data")
    return note.get(params["fieldId"]) if isinstance(note, dict) else None


@module.method("getRelated")
def get_related(params: Json, ctx: Ctx) -> list[Json]:
    """An edge named after a type lists that type's records."""
    notes = ctx.kv.list(PREFIX) if params["fieldId"] == TYPE else {}
    return [{"position": position(key.removeprefix(PREFIX), data)} for key, data in notes.items()]


def position(note_id: str, data: Json) -> Json:
    identity = {"kind": "stable", "recordId": note_id, "data": data}
    return {"adapterType": ADAPTER, "recordType": TYPE, "identity": identity}


def check(record_type: str, fields: Json) -> None:
    if record_type != TYPE:
        raise BadRequest("recordType", f"expected {TYPE}")
    for name, value in fields.items():
        if name not in FIELDS:
            raise BadRequest(f"fields.{name}", f"no such field; use {', '.join(FIELDS)}")
        if not isinstance(value, str | None):
            raise BadRequest(f"fields.{name}", "expected a string")
