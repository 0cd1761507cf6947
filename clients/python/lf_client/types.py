"""The JSON that the host takes and gives. Answers are plain dicts, with the API's own keys.

A class whose name starts with `_` holds the keys that may be absent from its subclass.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

Fields: TypeAlias = dict[str, Any]
"""Values by name."""

Duration: TypeAlias = float | timedelta | str
"""A number of seconds, a `timedelta`, or text such as `"90s"` or `"1h"`."""

AwaitStatus: TypeAlias = Literal["pending", "landed", "empty", "timed_out", "cancelled", "failed"]

# In a class's body, Python would rename the key `__brand`.
FileRef = TypedDict(
    "FileRef",
    {
        "__brand": Literal["FileRef"],
        "name": str,
        "contentType": str,
        "size": int,
        "source": Fields,
        "url": str,
    },
    total=False,
)
"""A file, as calls name it."""


class StoredFile(TypedDict):
    ref: FileRef
    storedAt: str


class _Identity(TypedDict, total=False):
    recordId: str
    data: Any


class Identity(_Identity):
    kind: Literal["stable", "unstable"]


class _Position(TypedDict, total=False):
    adapterType: str


class Position(_Position):
    """A record, as reads name it."""

    recordType: str
    identity: Identity


class FoundRecord(TypedDict):
    externalId: str | None
    """A record that its module cannot name has none."""
    recordType: str
    fields: Any
    """The data that the module listed the record with. `read` may give more."""
    position: Position


class WalkHints(TypedDict, total=False):
    """Keywords that are passed on to the module, which may ignore all but `direction`."""

    direction: Literal["outgoing", "incoming"]
    where: object
    order_by: object
    limit: int


class ParentLink(TypedDict):
    recordType: str
    externalId: str
    edgeName: str


class _Record(TypedDict, total=False):
    recordType: str
    data: Any
    url: str


class Record(_Record):
    adapterType: str
    externalId: str


class _Written(TypedDict, total=False):
    warnings: list[str]
    """The steps that failed: attaching a parent, or telling the loop guard."""


class Written(_Written):
    outcome: Literal["created", "updated"]
    record: Record


class PluginOutput(TypedDict, total=False):
    text: str
    data: Any
    records: list[Any]
    outcome: Any
    costMicrodollars: float
    warnings: list[str]


class _CatalogType(TypedDict, total=False):
    description: str
    collectionName: str


class CatalogType(_CatalogType):
    typeId: str
    displayName: str
    readable: bool
    writable: bool
    deletable: bool
    listenable: bool
    fires: bool
    fields: list[Fields]
    edges: list[Fields]


class _Catalog(TypedDict, total=False):
    displayName: str
    description: str


class Catalog(_Catalog):
    module: str
    kind: str
    types: list[CatalogType]
    plugins: list[Fields]
    events: list[str]
    actions: list[Fields]
    triggers: list[Fields]


class KvEntry(TypedDict):
    key: str
    value: Any


_ActionOutcome = TypedDict(
    "_ActionOutcome",
    {
        "output": Any,
        "code": str,
        "class": Literal["retryable", "fatal", "unknown"],
        "message": str,
        "details": Any,
        "idempotencyKey": str,
    },
    total=False,
)


class ActionOutcome(_ActionOutcome):
    status: Literal["success", "failure", "ambiguous", "suppressed"]
    """An `ambiguous` action may have taken effect. A repeat with its `idempotencyKey` is safe."""
    attempts: int


class CostLine(TypedDict):
    microdollars: int
    label: str


class _Spend(TypedDict, total=False):
    warnings: list[str]


class Spend(_Spend):
    microdollars: int
    """In millionths of a US dollar."""
    lines: list[CostLine]


class _Connection(TypedDict, total=False):
    error: str


class Connection(_Connection):
    """An account at a module's provider, without its values."""

    name: str
    """The name to give as `using`."""
    module: str
    credential: str | None
    default: bool
    source: Literal["file", "store"]
    health: Literal["ok", "expired", "refused", "damaged"]
    expiresAt: str | None
    fields: list[str]


class DeletedConnection(TypedDict):
    remains: bool
    """Whether the secrets file or the environment still has an entry of that name."""


class _Event(TypedDict, total=False):
    eventType: str
    externalId: str
    recordType: str
    tag: str
    changeType: str
    changedFields: list[str]
    actor: Any
    occurredAt: str
    idempotencyKey: str


class Event(_Event):
    payload: Any


class _Landing(TypedDict, total=False):
    recordId: str
    recordType: str
    unknown: list[str]


class Landing(_Landing):
    fields: Any


class _Arrival(TypedDict, total=False):
    key: str
    version: str
    parents: list[Landing | None]
    actor: Any
    occurredAt: str


class Arrival(_Arrival):
    edge: str
    identity: str
    landing: Landing


class _Receipt(TypedDict, total=False):
    connection: str
    """The connection that the event came from, if the module takes one."""
    type: str
    """The record type that the module delivers the event as."""
    event: Event
    arrival: Arrival
    unknown: list[str]
    """The fields of the listen's `where` that could not be read."""
    claim: str
    """The token to renew, ack or nack with. A posted receipt has none."""
    traceparent: str
    """With tracing on, the W3C context of the span of this delivery, to continue its trace with."""


class Receipt(_Receipt):
    """An event or an arrival, as one listen receives it. It has one of `event` and `arrival`."""

    id: str
    """The same in every delivery of this receipt, so that a repeat can be recognised."""
    listen: str
    module: str
    receivedAt: str
    attempts: int
    """How many times the receipt has been delivered, this time included."""


class _ListenDefinition(TypedDict, total=False):
    using: str
    events: Sequence[str]
    trigger: str
    edge: str
    record_type: str
    scope: str
    filter: object
    where: Mapping[str, object]
    config: Mapping[str, object]
    every: Duration
    fire: Mapping[str, str]
    concurrency: int
    group: str
    """One of `listenGroups`, under whose name this listen's receipts are claimed."""


class ListenDefinition(_ListenDefinition):
    """Keywords that define a listen: its keys in `lf.yaml`, in snake case, and `group`."""

    module: str


class _DefinedListen(TypedDict, total=False):
    using: str
    events: list[str]
    trigger: str
    edge: str
    recordType: str
    scope: str
    filter: Any
    where: Fields
    config: Fields
    every: float | str
    fire: dict[str, str]
    concurrency: int
    group: str
    error: str
    """Why the listen gets no events."""
    webhook: Any


class DefinedListen(_DefinedListen):
    name: str
    createdAt: str
    module: str


class _AwaitRequest(TypedDict, total=False):
    using: str
    record_id: str
    edge: str
    record_type: str
    head_data: object
    scope: str
    where: Mapping[str, object]
    trigger: str
    match: Mapping[str, object]
    timeout: Duration
    """Ends the await itself. By default it never times out."""
    idempotency_key: str
    """Makes `create` safe to repeat: the same key gives the same await."""


class AwaitRequest(_AwaitRequest):
    """Keywords that name `record_id` and `edge`, or else `trigger` and `match`."""

    module: str


class _Await(TypedDict, total=False):
    landing: Any
    """A `Landing`, or a trigger's payload."""
    error: str


class Await(_Await):
    id: str
    status: AwaitStatus


class ListedAwait(Await):
    request: Fields
    createdAt: str
