"""Uses every feature of the kit. Each kit has this module, so the same tests run on all."""

import base64
import json
import os
import re
import threading
import time
from pathlib import Path
from typing import Any

from lf_kit import (
    UNSET,
    BadRequest,
    CredentialSpec,
    Ctx,
    Error,
    InboundRequest,
    Module,
    Refreshed,
    accepted,
    refused,
    reply,
    reply_html,
)

Json = dict[str, Any]

CREDENTIALS: list[CredentialSpec] = [
    {"name": "key", "kind": "static", "fields": [{"name": "api_key"}]},
    {
        "name": "account",
        "kind": "oauth2",
        "fields": [{"name": "workspace", "secret": False}],
        "oauth2": {
            "authorizeUrl": "https://provider.example/authorize",
            "tokenUrl": "https://provider.example/token",
        },
    },
]
INBOUND = {"providerKey": "specimen", "scheme": "module"}

# The kit takes the manifest's keys in snake case.
declared: Json = {
    "poll": {"intervalSeconds": 60} if "SPECIMEN_BROKEN" in os.environ else None,
    "inbound": INBOUND if "SPECIMEN_INBOUND" in os.environ else None,
} | {
    re.sub("([A-Z])", r"_\1", key).lower(): value
    for key, value in json.loads(os.environ.get("SPECIMEN_DECLARES", "{}")).items()
}

module = Module(
    "specimen",
    package="@lf/specimen",
    settings=[{"name": "base", "secret": False, "optional": True}],
    host_limits="SPECIMEN_LIMITS" in os.environ,
    host_models="SPECIMEN_MODELS" in os.environ,
    limits=json.loads(os.environ.get("SPECIMEN_LIMITS", "[]")),
    credentials=CREDENTIALS if "SPECIMEN_CREDENTIALS" in os.environ else [],
    **declared,
)


def arrival(edge: str, key: str | None = None) -> Json:
    keyed = {} if key is None else {"key": key}
    return {"edge": edge, **keyed, "identity": "book-1", "landing": {"fields": {}}}


def poll(params: Json, ctx: Ctx) -> Json:
    if edge := params.get("edge"):
        return {"arrivals": [arrival(edge, params.get("scope"))], "cursor": params.get("cursor")}
    return {"events": [], "checkpoint": params.get("checkpoint")}


def await_keys(params: Json, ctx: Ctx) -> list[Json]:
    known: Json = {"shelf": {"key": f"{params['edge']}:shelf"}}
    return [known.get(head["recordId"], {"gone": True}) for head in params["heads"]]


def subscribe(params: Json, ctx: Ctx) -> Json:
    edge = [params["edge"]] if "edge" in params else []
    before = params["current"]["events"] if "current" in params else []
    names = "+".join(edge + params["events"] + before)
    return {"externalId": names, "secret": "s3cret", "expiresAt": "2100-01-01T00:00:00Z"}


def renew(params: Json, ctx: Ctx) -> Json:
    return {"expiresAt": "2101-01-01T00:00:00Z"}


for name, handler in [
    ("poll", poll),
    ("awaitKeys", await_keys),
    ("ensureEventSubscription", subscribe),
    ("refreshEventSubscription", renew),
]:
    if name in os.environ.get("SPECIMEN_HANDLES", "").split(","):
        module.method(name)(handler)

if "SPECIMEN_CREDENTIALS" in os.environ:

    @module.method("refreshCredential")
    def refresh(params: Json, ctx: Ctx) -> Refreshed:
        token = ctx.credential.fields.get("refresh_token") if ctx.credential else None
        if token is None:
            raise Error("credential_refused", "no refresh token")
        return {"fields": {"access_token": f"renewed with {token}"}}


if "SPECIMEN_INBOUND" in os.environ:

    @module.method("checkInbound")
    def check_inbound(params: Json, ctx: Ctx) -> Json:
        """The query's `answer` picks the verdict. A real module would check a signature."""
        request = InboundRequest(params)
        read = {
            "method": request.method,
            "path": request.path,
            "header": request.header("X-Delivery"),
            "bytes": list(request.bytes()),
            "text": request.text(),
            "json": request.json(),
            "form": request.form(),
            "query": request.query(),
        }
        events = [{"payload": request.json()}]
        verdicts = {
            "read": reply(200, read),
            "text": reply(200, request.text()),
            "html": reply_html(200, request.text()),
            "arrivals": accepted(arrivals=[arrival("Books")], reply={"status": 201, "text": "ok"}),
            "nothing": reply(204),
            "forbidden": refused(403),
            "events": accepted(events),
            "everything": accepted(
                events,
                wake_keys=["thread:1"],
                checkpoint=0,
                delivery_id=request.header("x-delivery"),
            ),
        }
        return verdicts.get(request.query().get("answer", ""), refused())


@module.plugin("say-hello", required={"name": "text"}, returns="text")
def say_hello(args: Json, ctx: Ctx) -> Json:
    """Greets someone by name."""
    return {"text": f"Hello, {args['name']}!"}


@module.action("report")
def report(given: Json, ctx: Ctx) -> Json:
    if "fail" in given:
        raise Error(given["fail"], "as asked", data={"asked": True})
    return {"input": given, "connection": ctx.connection, "context": ctx.action}


@module.method("describe")
def describe(params: Json, ctx: Ctx) -> Json | None:
    """The one type, `Shelf`, has one record, which holds one file."""
    field = {"fieldId": "File", "displayName": "File", "kind": "file", "writable": True}
    described = {"typeId": "Shelf", "displayName": "Shelf", "fields": [field], "references": []}
    return described if params["typeId"] == "Shelf" else None


def shelf() -> Path:
    return Path(os.environ["MODULE_STATE_DIR"], "shelf")


@module.method("createRecord")
def create_record(params: Json, ctx: Ctx) -> Json:
    size = ctx.save_file(params["fields"]["File"], shelf())
    source = {"ownerAdapterType": "specimen", "handle": "shelf"}
    data = {"File": {"__brand": "FileRef", "size": size, "source": source}}
    return {"adapterType": "specimen", "externalId": "shelf", "data": data}


@module.method("resolveFileRef")
def resolve_file_ref(params: Json, ctx: Ctx) -> Json:
    return {"url": ctx.offer_file(shelf())}


@module.method("readFile")
def read_file(params: Json, ctx: Ctx) -> list[int]:
    return list(ctx.read_file(params))


@module.method("offer")
def offer(params: Json, ctx: Ctx) -> str:
    if "path" in params:
        return ctx.offer_file(params["path"])
    return ctx.offer_bytes(bytes(params["bytes"]))


@module.method("models")
def models(params: Json, ctx: Ctx) -> Json:
    return ctx.models(params)


@module.method("ocr")
def ocr(params: Json, ctx: Ctx) -> Json:
    return ctx.ocr(params | {"bytes": base64.b64decode(params["bytes"])})


@module.method("browse")
def browse(params: Json, ctx: Ctx) -> Json:
    with ctx.browser.open({"userAgent": "specimen"}) as session:
        session.page("goto", params["url"])
        return session.at([{"selector": params["selector"]}], "textContent")


@module.method("echo")
def echo(params: object, ctx: Ctx) -> object:
    return params


@module.method("context")
def context(params: Json, ctx: Ctx) -> Json:
    return {
        "settings": ctx.settings,
        "credential": ctx.credential._asdict() if ctx.credential else None,
        "team": ctx.team,
        "cacheScopeId": ctx.cache_scope_id,
    }


@module.method("fail")
def fail(params: Json, ctx: Ctx) -> None:
    raise Error(params["code"], params["message"])


@module.method("crash")
def crash(params: Json, ctx: Ctx) -> None:
    raise RuntimeError("boom")


@module.method("log")
def log(params: Json, ctx: Ctx) -> None:
    ctx.log(params["text"])


@module.method("hold")
def hold(params: Json, ctx: Ctx) -> str:
    Path(params["started"]).touch()
    while not Path(params["until"]).exists():
        time.sleep(0.005)
    return "released"


@module.method("kv")
def kv(params: Json, ctx: Ctx) -> Json:
    key, value = params.get("key", ""), params.get("value")
    match params["op"]:
        case "get":
            held = ctx.kv.get(key, UNSET)
            return {"found": False} if held is UNSET else {"found": True, "value": held}
        case "set":
            ctx.kv.set(key, value)
            return {}
        case "delete":
            return {"deleted": ctx.kv.delete(key)}
        case "list":
            entries = ctx.kv.list(params.get("prefix", "")).items()
            return {"entries": [{"key": key, "value": value} for key, value in entries]}
        case "compareAndSet":
            return {"wrote": ctx.kv.compare_and_set(key, params.get("expected", UNSET), value)}
    raise BadRequest("op", "expected get, set, delete, list or compareAndSet")


@module.method("sum")
def add(params: Json, ctx: Ctx) -> object:
    a, b = params["a"], params["b"]
    return json.loads(json.dumps(a)) + b if isinstance(a, float) else None


@module.method("rewrite")
def rewrite(params: Json, ctx: Ctx) -> object:
    return ctx.kv.update(params["key"], lambda held: held)


@module.method("increment")
def increment(params: Json, ctx: Ctx) -> object:
    written = None
    for _ in range(params["times"]):
        written = ctx.kv.update(params["key"], lambda count: (count or 0) + 1)
    return written


@module.method("permit")
def permit(params: Json, ctx: Ctx) -> None:
    with ctx.permit() as held:
        if "throttleMs" in params:
            held.throttled(params["throttleMs"] / 1000)


@module.method("extras")
def extras(params: Json, ctx: Ctx) -> object:
    for fields in params.get("updates", []):
        ctx.update_credential(fields)
    for line in params.get("charges", []):
        ctx.charge(line["microdollars"], line["label"])
    for ms in params.get("quietMs", []):
        ctx.retry_after(ms / 1000)
    match params.get("end"):
        case "fail":
            raise Error("over_quota", "try tomorrow")
        case "crash":
            raise RuntimeError("boom")
        case "notJson":
            return object()
    return ctx.credential._asdict() if ctx.credential else None


@module.method("push")
def push(params: Json, ctx: Ctx) -> Json:
    emitted = ctx.emit(params.get("events", []))
    return {"emitted": emitted, "woken": ctx.wake(params.get("keys", []))}


@module.method("emitAs")
def emit_as(params: Json, ctx: Ctx) -> int:
    return ctx.emit(params["events"], params["using"])


@module.method("arrive")
def arrive(params: Json, ctx: Ctx) -> int:
    return ctx.arrive(params["arrivals"], params.get("using"))


@module.method("invalidate")
def invalidate(params: Json, ctx: Ctx) -> None:
    ctx.invalidate_plugin(params["plugin"], params.get("args"))


@module.method("host")
def host(params: Json, ctx: Ctx) -> Json:
    return {"inboundUrl": ctx.inbound_url, "hostRelease": ctx.host_release}


@module.method("pushLater")
def push_later(params: Json, ctx: Ctx) -> bool:
    def later() -> None:
        while not Path(params["until"]).exists():
            time.sleep(0.005)
        push(params, ctx)

    if ctx.has_host:
        threading.Thread(target=later, daemon=True).start()
    return ctx.has_host


@module.method("fetch")
def fetch(params: Json, ctx: Ctx) -> Json:
    response = ctx.fetch(params["url"])
    return {"status": response.status, "text": response.text}


if __name__ == "__main__":
    module.run()
