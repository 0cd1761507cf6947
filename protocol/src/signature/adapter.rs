//! The methods of adapters and plugins.

use super::definition::{COUNT, OBJECT, Signature, listed, required};
use crate::shape::Shape::{
    self, Amount, Any, Bool, FlagOr, List, ListOr, Map, Null, Nullable, Object, Tagged, Text,
    Whole, Word,
};
use crate::shape::{Key, key, optional};

pub(super) static SIGNATURES: &[Signature] = &[
    // `Manifest::parse` checks the rest, once it knows the version.
    required("manifest", &[], OBJECT),
    required("listEntryPoints", &[], List(&ENTRY_POINT)),
    required("describe", &[key("typeId", Text)], Nullable(&TYPE)),
    required(
        "resolveEntity",
        &[
            key("recordType", Text),
            key("record", OBJECT),
            optional("candidates", List(&Any)),
            optional("constraints", OBJECT),
        ],
        ListOr(&List(&RECORD), &Object(&[key("candidates", List(&RECORD))])),
    ),
    required("getFieldValue", &[key("position", POSITION), key("fieldId", Text)], Any),
    required("getRelated", WALK, List(&RELATED)),
    required(
        "createRecord",
        &[key("recordType", Text), key("fields", OBJECT), MUTATION_CONTEXT, PARENT_LINKS],
        RECORD,
    ),
    required(
        "updateRecord",
        &[
            key("recordType", Text),
            key("externalId", Text),
            key("fields", OBJECT),
            MUTATION_CONTEXT,
            PARENT_LINKS,
        ],
        FlagOr("notFound", &RECORD),
    ),
    required(
        "deleteRecord",
        &[key("recordType", Text), key("externalId", Text), MUTATION_CONTEXT],
        Object(&[optional("events", List(&Any))]),
    ),
    // Records
    listed(
        "edgesFrom",
        &[key("position", POSITION), optional("cursor", Any)],
        Nullable(&Object(&[
            key("descriptor", TYPE),
            optional("targetPositions", Any),
            optional("nextCursor", Any),
        ])),
    ),
    listed("iterateRelatedPage", WALK, PAGE),
    listed("iterateRelated", WALK, PAGE),
    listed(
        "readRecord",
        &[key("recordType", Text), key("externalId", Text), optional("fieldIds", TEXTS)],
        Nullable(&OBJECT),
    ),
    listed("linkRecords", LINK, Object(&[key("created", Bool)])),
    listed("unlinkRecords", LINK, Object(&[key("removed", Bool)])),
    listed(
        "resolveFileRef",
        &[key("ref", FILE_REF)],
        Object(&[key("url", Text), optional("contentType", Text)]),
    ),
    // Events
    listed("listEventTypes", &[], List(&EVENT_TYPE)),
    listed(
        "ensureEventSubscription",
        &[
            key("events", TEXTS),
            key("callbackUrl", Text),
            optional("current", Object(&[optional("externalId", Text), key("events", TEXTS)])),
            optional("scope", Any),
        ],
        Nullable(&Object(&[optional("externalId", Text), optional("secret", Text)])),
    ),
    listed(
        "removeEventSubscription",
        &[key("callbackUrl", Text), optional("externalId", Text), optional("scope", Any)],
        Null,
    ),
    listed("preprocessInbound", &[key("raw", Any), CHECKPOINT], EVENTS),
    listed(
        "checkInbound",
        &[key("request", INBOUND_REQUEST), optional("secret", Text), CHECKPOINT],
        VERDICT,
    ),
    listed(
        "poll",
        &[
            optional("config", OBJECT),
            CHECKPOINT,
            optional("trigger", Text),
            optional("connection", OBJECT),
        ],
        EVENTS,
    ),
    // Awaits
    listed(
        "resolveAwait",
        &[key("recordId", Text), key("edge", Text), optional("headData", Any)],
        AWAIT,
    ),
    listed("wakeKeys", &[key("raw", Any)], TEXTS),
    // Housekeeping and plugins
    listed("runPeriodic", &[key("name", Text)], Null),
    listed("refreshCredential", &[], Object(&[key("fields", Map(&Text))])),
    listed(
        "invokePlugin",
        &[key("name", Text), optional("config", OBJECT), optional("extractedContext", OBJECT)],
        PLUGIN_OUTPUT,
    ),
    listed(
        "invokeAction",
        &[
            key("action", Text),
            optional("input", OBJECT),
            optional("connection", OBJECT),
            optional("context", ACTION_CONTEXT),
        ],
        Any,
    ),
];

const TEXTS: Shape = List(&Text);
const DESCRIPTION: Key = optional("description", Text);
const CARDINALITY: Key = optional("cardinality", Word(&["one", "many"]));
const DIRECTION: Key = optional("direction", Word(&["outgoing", "incoming"]));
const MUTATION_CONTEXT: Key = optional("mutationContext", OBJECT);
const CHECKPOINT: Key = optional("checkpoint", Any);

const ENTRY_POINT: Shape = Object(&[
    key("typeId", Text),
    key("displayName", Text),
    optional("writable", Bool),
    optional("readable", Bool),
    optional("fires", Bool),
    DESCRIPTION,
]);

const TYPE: Shape = Object(&[
    key("typeId", Text),
    key("displayName", Text),
    key("fields", List(&FIELD)),
    key("references", List(&REFERENCE)),
    optional("deletable", Bool),
    DESCRIPTION,
]);

const FIELD: Shape = Object(&[
    key("fieldId", Text),
    key("displayName", Text),
    // Any word: a reader drops a field whose kind it does not know.
    key("kind", Text),
    optional("enumValues", List(&Any)),
    optional("writable", Bool),
    optional("required", Bool),
    CARDINALITY,
    DESCRIPTION,
]);

const REFERENCE: Shape = Object(&[
    key("fieldId", Text),
    key("targetTypeId", Text),
    optional("name", Text),
    optional("readable", Bool),
    optional("writable", Bool),
    optional("awaitable", Bool),
    optional("watchable", Bool),
    optional("resolvesEmpty", Bool),
    CARDINALITY,
    DIRECTION,
    DESCRIPTION,
]);

const IDENTITY: Shape =
    Tagged("kind", &[("stable", Object(&[key("recordId", Text)])), ("unstable", OBJECT)]);

/// A position that is sent to a module. Unlike a position that a module returns, it may lack a
/// type.
const POSITION: Shape = Object(&[
    optional("adapterType", Text),
    optional("recordType", Text),
    key("identity", IDENTITY),
]);

const RELATED: Shape = Object(&[key(
    "position",
    Object(&[key("adapterType", Text), key("recordType", Text), key("identity", IDENTITY)]),
)]);

const WALK: &[Key] = &[
    key("position", POSITION),
    key("fieldId", Text),
    DIRECTION,
    optional("limit", Whole(0, u32::MAX)),
];

const PAGE: Shape = Object(&[key("items", List(&RELATED)), optional("nextCursor", Any)]);

pub(super) const RECORD: Shape = Object(&[
    key("adapterType", Text),
    key("externalId", Text),
    optional("recordType", Text),
    optional("data", OBJECT),
    optional("url", Text),
    optional("events", List(&Any)),
    optional("association", Word(&["made", "already", "unsupported", "none"])),
]);

const PARENT_LINKS: Key = optional(
    "parentLinks",
    List(&Object(&[key("recordType", Text), key("externalId", Text), key("edgeName", Text)])),
);

const END: Shape = Object(&[key("recordType", Text), key("externalId", Text)]);

const LINK: &[Key] = &[key("from", END), key("edgeName", Text), key("to", END), MUTATION_CONTEXT];

const FILE_REF: Shape = Object(&[
    optional("__brand", Word(&["FileRef"])),
    optional("name", Text),
    optional("contentType", Text),
    optional("size", Amount),
    optional("source", OBJECT),
    optional("url", Text),
]);

const EVENT_TYPE: Shape = Object(&[
    key("tag", Text),
    key("positionType", Text),
    optional("match", Object(&[key("path", Text), key("equals", Any)])),
]);

/// One event, wherever it comes from.
pub const EVENT: Shape = Object(&[
    key("payload", Any),
    optional("externalId", Text),
    optional("tag", Text),
    optional("eventType", Text),
    optional("changeType", Text),
    optional("recordType", Text),
    optional("occurredAt", Text),
    optional("changedFields", TEXTS),
    optional("idempotencyKey", Text),
]);

const EVENTS: Shape = Object(&[key("events", List(&EVENT)), CHECKPOINT]);

const INBOUND_REQUEST: Shape = Object(&[
    key("method", Text),
    key("path", Text),
    optional("query", Text),
    key("headers", Map(&Text)),
    key("body", Text),
]);

const VERDICT: Shape = Tagged(
    "outcome",
    &[
        (
            "accepted",
            Object(&[
                key("events", List(&EVENT)),
                optional("wakeKeys", TEXTS),
                optional("deliveryId", Text),
                CHECKPOINT,
            ]),
        ),
        ("refused", Object(&[optional("status", Whole(400, 499))])),
        (
            "reply",
            Object(&[
                key("status", Whole(200, 599)),
                optional("text", Text),
                optional("json", Any),
            ]),
        ),
    ],
);

const LANDING: Shape =
    Object(&[key("recordId", Text), optional("recordType", Text), key("fields", OBJECT)]);

const AWAIT: Shape = Tagged(
    "status",
    &[
        ("pending", Object(&[key("correlationKey", Text)])),
        ("landed", Object(&[key("correlationKey", Text), key("landings", List(&LANDING))])),
        ("empty", OBJECT),
    ],
);

const ACTION_CONTEXT: Shape = Object(&[
    optional("step", Text),
    optional("attempt", COUNT),
    optional("idempotencyKey", Text),
    optional("timeoutMs", COUNT),
    optional("dryRun", Bool),
]);

const PLUGIN_OUTPUT: Shape = Object(&[
    optional("text", Text),
    optional("data", OBJECT),
    optional("records", List(&Any)),
    optional("outcome", Any),
    optional("costMicrodollars", Amount),
    optional(
        "files",
        Map(&Object(&[key("base64", Text), optional("name", Text), optional("contentType", Text)])),
    ),
    optional("warnings", TEXTS),
]);
