//! The methods of adapters and plugins.

use super::definition::{COUNT, OBJECT, Signature, table};
use crate::shape::Shape::{
    self, Amount, Any, Bool, FlagOr, KeyOr, List, ListOr, Map, Null, Nullable, Tagged, Text, Whole,
    Word,
};
use crate::shape::object;

pub(super) static SIGNATURES: &[Signature] = table! {
    // `Manifest::parse` checks the rest, once it knows the version.
    required "manifest": OBJECT => OBJECT,
    required "listEntryPoints": OBJECT => List(&ENTRY_POINT),
    required "describe": object! { "typeId": Text } => Nullable(&TYPE),
    required "resolveEntity": object! {
        "recordType": Text, "record": OBJECT, "candidates?": List(&Any), "constraints?": OBJECT,
    } => ListOr(&List(&RECORD), &object! { "candidates": List(&RECORD) }),
    required "getFieldValue": object! { "position": POSITION, "fieldId": Text } => Any,
    required "getRelated": WALK => List(&RELATED),
    required "createRecord": object! {
        "recordType": Text, "fields": OBJECT, "mutationContext?": OBJECT,
        "parentLinks?": List(&PARENT_LINK),
    } => RECORD,
    required "updateRecord": object! {
        "recordType": Text, "externalId": Text, "fields": OBJECT, "mutationContext?": OBJECT,
        "parentLinks?": List(&PARENT_LINK),
    } => FlagOr("notFound", &RECORD),
    required "deleteRecord": object! {
        "recordType": Text, "externalId": Text, "mutationContext?": OBJECT,
    } => object! { "events?": List(&Any) },
    // Records
    listed "edgesFrom": object! { "position": POSITION, "cursor?": Any }
        => Nullable(&object! { "descriptor": TYPE, "targetPositions?": Any, "nextCursor?": Any }),
    listed "iterateRelatedPage": WALK => PAGE,
    listed "iterateRelated": WALK => PAGE,
    listed "readRecord": object! { "recordType": Text, "externalId": Text, "fieldIds?": TEXTS }
        => Nullable(&OBJECT),
    listed "linkRecords": LINK => object! { "created": Bool },
    listed "unlinkRecords": LINK => object! { "removed": Bool },
    listed "resolveFileRef": object! { "ref": FILE_REF }
        => object! { "url": Text, "contentType?": Text },
    // Events
    listed "listEventTypes": OBJECT => List(&EVENT_TYPE),
    listed "ensureEventSubscription": object! {
        "events?": TEXTS, "edge?": Text, "filter?": Any, "scope?": Any, "callbackUrl": Text,
        "current?": object! { "externalId?": Text, "events?": TEXTS },
    } => Nullable(&object! { "externalId?": Text, "secret?": Text, "expiresAt?": Text }),
    listed "refreshEventSubscription": object! {
        "edge?": Text, "filter?": Any, "scope?": Any, "externalId": Text,
    } => Nullable(&object! { "expiresAt?": Text }),
    listed "removeEventSubscription": object! {
        "edge?": Text, "filter?": Any, "scope?": Any, "callbackUrl": Text, "externalId?": Text,
    } => Null,
    listed "preprocessInbound": object! { "raw": Any, "checkpoint?": Any } => EVENTS,
    listed "checkInbound": object! {
        "request": INBOUND_REQUEST, "secret?": Text, "checkpoint?": Any, "replayed?": Bool,
    } => VERDICT,
    listed "poll": object! {
        "config?": OBJECT, "checkpoint?": Any, "trigger?": Text, "connection?": OBJECT,
        "edge?": Text, "filter?": Any, "scope?": Any, "cursor?": Any,
    } => EVENTS,
    // Awaits
    listed "awaitKeys": object! { "edge": Text, "heads": List(&HEAD) }
        => List(&FlagOr("gone", &object! { "key": Text })),
    listed "resolveAwait": object! { "recordId": Text, "edge": Text, "headData?": Any } => AWAIT,
    listed "wakeKeys": object! { "raw": Any } => TEXTS,
    // Housekeeping and plugins
    listed "runPeriodic": object! { "name": Text } => Null,
    listed "refreshCredential": OBJECT => object! { "fields": Map(&Text) },
    listed "invokePlugin": object! { "name": Text, "config?": OBJECT, "extractedContext?": OBJECT }
        => PLUGIN_OUTPUT,
    listed "invokeAction": object! {
        "action": Text, "input?": OBJECT, "connection?": OBJECT, "context?": ACTION_CONTEXT,
    } => Any,
};

const TEXTS: Shape = List(&Text);
const CARDINALITY: Shape = Word(&["one", "many"]);
const DIRECTION: Shape = Word(&["outgoing", "incoming"]);

const ENTRY_POINT: Shape = object! {
    "typeId": Text, "displayName": Text, "writable?": Bool, "readable?": Bool, "fires?": Bool,
    "firesOn?": TEXTS, "collectionName?": Text, "listenable?": Bool, "delivery?": Text,
    "pollEverySeconds?": Amount,
    "description?": Text,
};

const TYPE: Shape = object! {
    "typeId": Text, "displayName": Text, "fields": List(&FIELD), "references": List(&REFERENCE),
    "deletable?": Bool, "description?": Text,
};

/// `kind` may be any word: a reader drops a field whose kind it does not know.
const FIELD: Shape = object! {
    "fieldId": Text, "displayName": Text, "kind": Text, "enumValues?": List(&Any),
    "writable?": Bool, "required?": Bool, "cardinality?": CARDINALITY, "mayBeAbsent?": Bool,
    "description?": Text,
};

const REFERENCE: Shape = object! {
    "fieldId": Text, "targetTypeId": Text, "name?": Text, "readable?": Bool, "writable?": Bool,
    "awaitable?": Bool, "watchable?": Bool, "resolvesEmpty?": Bool, "listenable?": Bool,
    "delivery?": Text, "pollEverySeconds?": Amount, "scopedBy?": Text, "bounded?": Bool,
    "cardinality?": CARDINALITY, "direction?": DIRECTION, "description?": Text,
};

const IDENTITY: Shape =
    Tagged("kind", &[("stable", object! { "recordId": Text }), ("unstable", OBJECT)]);

/// A position that is sent to a module. Unlike a position that a module returns, it may lack a
/// type.
const POSITION: Shape = object! { "adapterType?": Text, "recordType?": Text, "identity": IDENTITY };

const RELATED: Shape = object! {
    "position": object! { "adapterType": Text, "recordType": Text, "identity": IDENTITY },
};

const WALK: Shape = object! {
    "position": POSITION, "fieldId": Text, "direction?": DIRECTION, "limit?": COUNT,
};

const PAGE: Shape = object! { "items": List(&RELATED), "nextCursor?": Any };

pub(super) const RECORD: Shape = object! {
    "adapterType": Text, "externalId": Text, "recordType?": Text, "data?": OBJECT, "url?": Text,
    "events?": List(&Any), "association?": Word(&["made", "already", "unsupported", "none"]),
};

const PARENT_LINK: Shape = object! { "recordType": Text, "externalId": Text, "edgeName": Text };

const END: Shape = object! { "recordType": Text, "externalId": Text };

const LINK: Shape = object! {
    "from": END, "edgeName": Text, "to": END, "mutationContext?": OBJECT,
};

const FILE_REF: Shape = object! {
    "__brand?": Word(&["FileRef"]), "name?": Text, "contentType?": Text, "size?": Amount,
    "source?": OBJECT, "url?": Text,
};

const EVENT_TYPE: Shape = object! {
    "tag": Text, "positionType": Text, "match?": object! { "path": Text, "equals": Any },
};

/// One event, wherever it comes from.
pub const EVENT: Shape = object! {
    "payload": Any, "externalId?": Text, "tag?": Text, "eventType?": Text, "changeType?": Text,
    "recordType?": Text, "occurredAt?": Text, "changedFields?": TEXTS, "idempotencyKey?": Text,
};

const ARRIVED: Shape = object! {
    "recordId?": Text, "recordType?": Text, "fields": OBJECT, "unknown?": TEXTS,
};

/// One arrival, wherever it comes from.
pub const ARRIVAL: Shape = KeyOr(
    "landing",
    &object! {
        "edge": Text, "key?": Text, "identity": Text, "version?": Text, "landing": ARRIVED,
        "parents?": List(&Nullable(&ARRIVED)), "about?": END, "occurredAt?": Text,
        "actor?": object! {
            "identifier": Text, "scheme": Text, "email?": Text, "name?": Text, "label?": Text,
        },
        "takenApplied?": Bool, "notFor?": Text, "gone?": Bool,
    },
    &object! { "edge": Text, "key?": Text, "gone?": Bool },
);

/// Each arrival is checked where it is read, so that a refusal can name its edge.
const ARRIVALS: Shape = List(&Any);

const EVENTS: Shape = KeyOr(
    "arrivals",
    &object! { "arrivals": ARRIVALS, "events?": List(&EVENT), "pollAgainAt?": Text },
    &object! { "events": List(&EVENT), "checkpoint?": Any },
);

const INBOUND_REQUEST: Shape = object! {
    "method": Text, "path": Text, "query?": Text, "headers": Map(&Text), "body": Text,
};

const REPLY: Shape =
    object! { "status": Whole(200, 599), "text?": Text, "html?": Text, "json?": Any };

const ACCEPTED: Shape = KeyOr(
    "arrivals",
    &object! {
        "arrivals": ARRIVALS, "events?": List(&EVENT), "wakeKeys?": TEXTS, "deliveryId?": Text,
        "reply?": REPLY,
    },
    &object! {
        "events": List(&EVENT), "wakeKeys?": TEXTS, "deliveryId?": Text, "checkpoint?": Any,
        "reply?": REPLY,
    },
);

const VERDICT: Shape = Tagged(
    "outcome",
    &[
        ("accepted", ACCEPTED),
        ("refused", object! { "status?": Whole(400, 499) }),
        ("reply", REPLY),
    ],
);

const HEAD: Shape = object! { "recordId": Text, "headData?": Any, "recordType?": Text };

const LANDING: Shape = object! { "recordId": Text, "recordType?": Text, "fields": OBJECT };

const AWAIT: Shape = Tagged(
    "status",
    &[
        ("pending", object! { "correlationKey": Text }),
        ("landed", object! { "correlationKey": Text, "landings": List(&LANDING) }),
        ("empty", OBJECT),
    ],
);

const ACTION_CONTEXT: Shape = object! {
    "step?": Text, "attempt?": COUNT, "idempotencyKey?": Text, "timeoutMs?": COUNT, "dryRun?": Bool,
};

const PLUGIN_OUTPUT: Shape = object! {
    "text?": Text, "data?": OBJECT, "records?": List(&Any), "outcome?": Any,
    "costMicrodollars?": Amount,
    "files?": Map(&object! { "base64": Text, "name?": Text, "contentType?": Text }),
    "warnings?": TEXTS,
};
