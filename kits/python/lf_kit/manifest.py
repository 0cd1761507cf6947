"""Builds a module's manifest, and checks that its declarations match its handlers.

The host checks the rest of a manifest when it starts the module.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from .credentials import CredentialSpec, Field
from .errors import BadRequest, StartError
from .shapes import OBJECT, TEXT, Shape, check, record
from .text import decode, encode, excerpt

Json = Mapping[str, Any]


class Declarations(TypedDict, total=False):
    """The manifest's keys in snake case. Their values are spelled as the protocol spells them."""

    protocol_minor: int
    kind: Literal["adapter", "plugin", "core"]
    slot: Literal[
        "store",
        "limiter",
        "loopGuard",
        "models",
        "judge",
        "files",
        "ocr",
        "browser",
        "secrets",
        "wake",
    ]
    display_name: str
    description: str
    base_url: str
    auth_strategy: Json
    supported_triggers: Sequence[str]
    runtime_capabilities: Json
    handbook_section: Json
    vocabulary: Json
    webhook_event_type_id: str
    subscribable_events: Sequence[str]
    default_subscribed_events: Sequence[str]
    listen_config: Sequence[Json]
    subscription_scope_keys: Sequence[str]
    resend_window_seconds: float
    position_args: Sequence[Json]
    credentials: Sequence[CredentialSpec]
    settings: Sequence[Field]
    inbound: Json | None
    poll: Json | None
    periodic: Sequence[Json]
    limits: Sequence[Json]
    host_limits: bool
    host_models: bool


def _list_of(shape: Shape) -> Shape:
    return {"is": "list", "of": shape}


_NAMED = _list_of(record({"name": TEXT}))
# The parts of a manifest that the checks below read.
_CHECKED_SHAPE = record(
    {},
    {
        "protocolMinor": {"is": "whole", "of": [0, 2**32 - 1]},
        "adapterType": TEXT,
        "resendWindowSeconds": {"is": "amount"},
        "positionArgs": _NAMED,
        "settings": _NAMED,
        "periodic": _NAMED,
        "credentials": _list_of(record({"name": TEXT}, {"fields": _NAMED})),
        "listenConfig": _list_of(record({"key": TEXT})),
        "inbound": OBJECT,
        "plugins": record({"package": TEXT, "plugins": _NAMED}),
    },
)
_DEFAULTS = {
    "protocolVersion": 2,
    "supportedTriggers": [],
    "runtimeCapabilities": {
        "traversal": {"incoming": False, "edgeProperties": False},
        "resources": False,
    },
}


def camel_case(name: str) -> str:
    first, *rest = re.split("[-_]", name)
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def build_manifest(
    name: str, declared: Json, methods: list[str], package: str | None, plugins: list[Json]
) -> dict[str, Any]:
    """Returns the manifest, or raises a `StartError` that lists every problem in it."""
    manifest: dict[str, Any] = {**_DEFAULTS, "methods": methods}
    manifest |= {camel_case(key): value for key, value in declared.items() if value is not None}
    if package is not None or plugins:
        manifest["plugins"] = {"package": package or "", "plugins": plugins}
    kind = manifest.setdefault("kind", _infer_kind(manifest))
    manifest["name" if kind == "core" else "adapterType"] = name
    try:
        manifest = dict(decode(encode(manifest)))
        check(_CHECKED_SHAPE, manifest)
    except BadRequest as error:
        raise StartError(f"manifest: {error.message}") from None
    except (TypeError, ValueError) as cause:
        raise StartError(f"manifest: a declaration is not JSON: {cause}") from None
    problems = [*_check_keys(declared), *_check_kind(manifest)]
    problems += [*_check_methods(manifest), *_check_names(manifest)]
    if problems:
        raise StartError("manifest: " + "; also ".join(problems))
    if (minor := _needed_minor(manifest)) > manifest.get("protocolMinor", 0):
        manifest["protocolMinor"] = minor
    return manifest


def _needed_minor(manifest: Json) -> int:
    """The first minor whose hosts do all that the manifest relies on.

    An older host then refuses the module, where it would never poll, redact, match or renew.
    """
    methods, inbound = manifest["methods"], manifest.get("inbound", {})
    trims_requests = inbound.get("captureHeaders") is not None or inbound.get("redactFields")
    if trims_requests or ("poll" in methods and "poll" not in manifest):
        return 6
    if "awaitKeys" in methods:
        return 5
    return 4 if "refreshEventSubscription" in methods else 0


def _infer_kind(manifest: Json) -> str:
    if "slot" in manifest:
        return "core"
    only_plugins = {*manifest["methods"]} <= {"manifest", "invokePlugin", "refreshCredential"}
    return "plugin" if "plugins" in manifest and only_plugins else "adapter"


def _check_keys(declared: Json) -> Iterator[str]:
    known = Declarations.__annotations__
    for key in declared:
        if key not in known:
            yield f"{key}: no such declaration; use one of {', '.join(known)}"


def _check_kind(manifest: Json) -> Iterator[str]:
    kind, name = manifest["kind"], manifest.get("adapterType", "")
    if kind == "adapter" and not re.fullmatch("[a-z][a-z0-9_]*", name):
        yield (
            f"adapterType: `{excerpt(name)}` is not a valid name; "
            "use lower-case letters, digits and `_`, starting with a letter"
        )
    if kind == "adapter" and name in ("callback", "ask"):
        yield f"adapterType: `{name}` is reserved by the protocol; choose another name"
    if kind == "plugin" and "plugins" not in manifest:
        yield "plugins: missing; `kind: plugin` needs them"
    if kind == "core" and "slot" not in manifest:
        yield "slot: missing; a core module names what it fills"
    if kind != "core" and "slot" in manifest:
        yield "slot: only a module of `kind: core` fills one"
    if "plugins" in manifest and not manifest["plugins"]["package"]:
        yield 'plugins.package: is empty; give the module a tag, as in `package="@acme/text"`'


def _check_methods(manifest: Json) -> Iterator[str]:
    methods = manifest["methods"]
    checks_itself = manifest.get("inbound", {}).get("scheme") == "module"
    for declaration, declared, method in [
        ("`poll`", "poll" in manifest, "poll"),
        ("`periodic`", manifest.get("periodic"), "runPeriodic"),
        ("`plugins`", "plugins" in manifest, "invokePlugin"),
        ("`inbound.scheme: module`", checks_itself, "checkInbound"),
    ]:
        if declared and method not in methods:
            yield f"methods: {declaration} is declared, so list `{method}`"
        # A module whose edges are polled gives their intervals in `describe`.
        if method in methods and not declared and method != "poll":
            yield f"methods: `{method}` is listed, so declare {declaration}"
    if "refreshCredential" in methods and not manifest.get("credentials"):
        yield "methods: `refreshCredential` is listed, so declare `credentials`"


def _check_names(manifest: Json) -> Iterator[str]:
    for key in ("settings", "credentials", "positionArgs", "periodic"):
        yield from _duplicates(key, (item["name"] for item in manifest.get(key, [])))
    listen_keys = (item["key"] for item in manifest.get("listenConfig", []))
    yield from _duplicates("listenConfig", listen_keys)
    for index, credential in enumerate(manifest.get("credentials", [])):
        fields = credential.get("fields") or []
        yield from _duplicates(f"credentials[{index}].fields", (field["name"] for field in fields))
    plugins = manifest.get("plugins", {}).get("plugins", [])
    yield from _duplicates("plugins.plugins", (camel_case(plugin["name"]) for plugin in plugins))


def _duplicates(path: str, names: Iterable[str]) -> Iterator[str]:
    seen = set()
    for index, name in enumerate(names):
        if not name:
            yield f"{path}[{index}]: its name is empty"
        elif name in seen:
            yield f"{path}[{index}]: `{excerpt(name)}` is declared twice"
        seen.add(name)
