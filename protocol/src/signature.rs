//! The shape of every method's params and result.
//!
//! A key is required only where the other side cannot do without it. Context that a caller may
//! have none of, such as `mutationContext`, is optional.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::envelope::COST;
use crate::error::Malformed;
use crate::shape::Shape::{
    self, Amount, Any, Bool, FlagOr, List, ListOr, Map, Null, Nullable, Object, Tagged, Text,
    Whole, Word,
};
use crate::shape::{Key, key, optional};

/// What one method takes and gives.
#[derive(Debug, Serialize)]
pub struct Signature {
    /// The method's name.
    pub name: &'static str,
    /// Whether it is one of the nine that may be called without being listed in the manifest.
    pub required: bool,
    /// The shape of its params.
    pub params: Shape,
    /// The shape of its result.
    pub result: Shape,
}

impl Signature {
    /// Checks a request's params.
    pub fn check_params(&self, params: &RawValue) -> Result<(), Malformed> {
        self.params
            .check("params", params)
            .map_err(|fault| Malformed { method: Some(self.name), ..fault })
    }

    /// Checks an answer's result.
    pub fn check_result(&self, result: &RawValue) -> Result<(), Malformed> {
        self.result
            .check("result", result)
            .map_err(|fault| Malformed { method: Some(self.name), ..fault })
    }
}

/// The signature of `method`, unless the protocol has no such method.
///
/// ```
/// let params = serde_json::from_str(r#"{"typeId": 7}"#)?;
/// let refusal = lf_protocol::signature("describe").unwrap().check_params(params).unwrap_err();
/// assert_eq!(refusal.to_string(), "describe: typeId: expected a string, got a number");
/// # Ok::<(), serde_json::Error>(())
/// ```
pub fn signature(method: &str) -> Option<&'static Signature> {
    SIGNATURES.iter().find(|signature| signature.name == method)
}

/// Every signature, the required methods first.
pub fn signatures() -> &'static [Signature] {
    SIGNATURES
}

const fn required(name: &'static str, params: &'static [Key], result: Shape) -> Signature {
    Signature { name, required: true, params: Object(params), result }
}

const fn listed(name: &'static str, params: &'static [Key], result: Shape) -> Signature {
    Signature { name, required: false, params: Object(params), result }
}

static SIGNATURES: &[Signature] = &[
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
    // The limiter slot
    listed("limiter.open", &[SETTINGS], Null),
    listed(
        "limiter.acquire",
        &[KEY, key("cost", Amount), key("limits", List(&BUCKET)), key("holdMs", Amount)],
        Object(&[key("granted", Bool), optional("permit", Text), optional("retryAt", Text)]),
    ),
    listed("limiter.release", &[key("permit", Text)], Null),
    listed("limiter.throttle", &[KEY, key("until", Text)], Null),
    // The store slot
    listed("store.open", &[SETTINGS, STORE_VERSION], Object(&[key("tenant", Text), STORE_VERSION])),
    listed("kv.get", &[INSTALL, KEY], Object(&[key("found", Bool), optional("value", Any)])),
    listed("kv.set", &[INSTALL, KEY, VALUE], Nullable(&OBJECT)),
    listed("kv.delete", &[INSTALL, KEY], Object(&[key("deleted", Bool)])),
    listed(
        "kv.list",
        &[INSTALL, optional("prefix", Text), optional("after", Text), optional("limit", Amount)],
        Object(&[key("entries", List(&Object(&[KEY, VALUE]))), optional("next", Text)]),
    ),
    listed(
        "kv.compareAndSet",
        &[INSTALL, KEY, optional("expected", Any), VALUE],
        Object(&[key("wrote", Bool)]),
    ),
    listed(
        "queue.commit",
        &[
            optional("pushes", List(&PUSH)),
            optional("wakes", List(&Object(&[QUEUE, KEY]))),
            optional("swaps", List(&SWAP)),
            optional("limit", Amount),
        ],
        COMMITTED,
    ),
    listed(
        "queue.claim",
        &[QUEUE, key("max", COUNT), key("leaseMs", Amount), key("mark", COUNT)],
        Object(&[key("items", List(&ITEM)), optional("nextDueMs", Amount)]),
    ),
    listed("queue.settle", &[QUEUE, key("settlements", List(&SETTLEMENT))], Amount),
    listed(
        "queue.move",
        &[QUEUE, key("from", ITEM_STATE), key("to", ITEM_STATE), optional("id", Text), NOTE],
        Amount,
    ),
    listed(
        "queue.list",
        &[
            key("max", COUNT),
            optional("id", Text),
            optional("queue", Text),
            optional("prefix", Text),
            optional("state", ITEM_STATE),
            optional("key", Text),
            optional("after", Amount),
            optional("newest", Bool),
        ],
        List(&ITEM),
    ),
    listed(
        "queue.watch",
        &[key("waitMs", Amount), optional("after", Text)],
        Object(&[
            key("next", Text),
            optional("queues", List(&Text)),
            optional("ended", List(&Text)),
            optional("missed", Bool),
        ]),
    ),
    listed("queue.count", &[], List(&QUEUE_SIZE)),
    listed(
        "queue.sweep",
        &[key("ageMs", Amount)],
        Object(&[key("deleted", Amount), optional("nextMs", Amount)]),
    ),
    // The files slot
    listed("files.put", &[TENANT, key("name", Text), CONTENT_TYPE, BYTES], STORED_FILE),
    listed("files.owns", &[OBJECT_URI, TENANT], Bool),
    listed("files.open", &[OBJECT_URI], Object(&[BYTES])),
    // The loopGuard slot
    listed("guard.open", &[SETTINGS], Null),
    listed(
        "guard.recordWrite",
        &[ADAPTER, RECORD_TYPE, EXTERNAL_ID, WRITER, key("record", Any)],
        Null,
    ),
    listed(
        "guard.isEcho",
        &[
            ADAPTER,
            EXTERNAL_ID,
            WRITER,
            optional("current", Object(&[RECORD_TYPE, key("record", Any)])),
        ],
        Object(&[optional("echo", Bool), optional("read", Object(&[RECORD_TYPE]))]),
    ),
    // The models slot
    listed(
        "models.call",
        &[
            LABEL,
            key("system", Text),
            key("userMessage", Text),
            optional("model", Text),
            optional("effort", Text),
            optional("maxTokens", Whole(1, u32::MAX)),
            optional("schema", OBJECT),
            optional("toolName", Text),
            optional("toolDescription", Text),
        ],
        Object(&[
            key("text", Text),
            optional("data", Any),
            optional("cost", COST),
            optional("usage", Object(&[key("inputTokens", COUNT), key("outputTokens", COUNT)])),
        ]),
    ),
    listed(
        "models.prices",
        &[],
        Object(&[key("prices", Map(&Object(&[key("input", Amount), key("output", Amount)])))]),
    ),
    // The judge slot
    listed(
        "judge.arbitrate",
        &[
            key("asserted", OBJECT),
            key("candidates", List(&RECORD)),
            RECORD_TYPE,
            optional("constraints", OBJECT),
            optional("languageVersion", Text),
        ],
        Object(&[
            optional("index", COUNT),
            optional("judgeUnavailable", Text),
            optional("cost", COST),
        ]),
    ),
    // The ocr slot
    listed(
        "ocr.read",
        &[BYTES, CONTENT_TYPE, optional("name", Text), LABEL],
        Object(&[key("text", Text), key("pages", COUNT), optional("cost", COST)]),
    ),
    listed("ocr.prices", &[], Object(&[key("perPage", Amount)])),
    // The browser slot
    listed(
        "browser.open",
        &[optional("viewport", OBJECT), optional("userAgent", Text)],
        Object(&[SESSION, key("deadlineMs", Amount)]),
    ),
    listed(
        "browser.page",
        &[SESSION, key("op", Text), optional("args", Any), optional("locator", List(&Any))],
        Object(&[optional("value", Any), optional("bytes", Text), key("url", Text)]),
    ),
    listed("browser.close", &[SESSION], Null),
];

const OBJECT: Shape = Object(&[]);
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

/// A position that a module is handed. It may be typeless, which one that a module returns may not.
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

const RECORD: Shape = Object(&[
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

const SETTINGS: Key = optional("settings", OBJECT);
const STORE_VERSION: Key = optional("storeVersion", Whole(0, u32::MAX));
const INSTALL: Key = key("install", Text);
const KEY: Key = key("key", Text);
const VALUE: Key = key("value", Any);

const COUNT: Shape = Whole(0, u32::MAX);
const QUEUE: Key = key("queue", Text);
const NOTE: Key = optional("note", Text);
const ITEM_STATE: Shape = Word(&["pending", "done", "dead"]);

const ITEM: Shape = Object(&[
    key("id", Text),
    key("seq", Amount),
    QUEUE,
    key("state", ITEM_STATE),
    key("body", Text),
    key("attempts", COUNT),
    key("pushedAt", Text),
    optional("key", Text),
    NOTE,
]);

const PUSH: Shape = Object(&[
    key("id", Text),
    QUEUE,
    key("body", Text),
    optional("key", Text),
    optional("state", ITEM_STATE),
]);

const SWAP: Shape = Object(&[INSTALL, KEY, key("value", Text), optional("expected", Text)]);

const COMMITTED: Shape = Tagged(
    "outcome",
    &[("done", Object(&[key("added", List(&Bool))])), ("conflict", OBJECT), ("full", OBJECT)],
);

const SETTLEMENT: Shape = Object(&[key("id", Text), key("mark", COUNT), key("fate", FATE), NOTE]);

const FATE: Shape = Tagged(
    "kind",
    &[
        ("done", OBJECT),
        ("dead", OBJECT),
        ("wait", Object(&[key("ms", Amount), optional("key", Text)])),
        ("hold", Object(&[key("ms", Amount)])),
    ],
);

const QUEUE_SIZE: Shape =
    Object(&[QUEUE, key("pending", Amount), key("dead", Amount), key("done", Amount)]);

const TENANT: Key = key("tenant", Text);
const OBJECT_URI: Key = key("objectUri", Text);
const CONTENT_TYPE: Key = key("contentType", Text);
const BYTES: Key = key("bytes", Text);
const ADAPTER: Key = key("adapter", Text);
const RECORD_TYPE: Key = key("recordType", Text);
const EXTERNAL_ID: Key = key("externalId", Text);
const WRITER: Key = key("writer", Text);
const LABEL: Key = key("label", Text);
const SESSION: Key = key("session", Text);

/// A ref that the host can open again.
const STORED_FILE: Shape = Object(&[
    optional("name", Text),
    optional("contentType", Text),
    optional("size", Amount),
    key("source", Object(&[key("store", Word(&["document"])), OBJECT_URI])),
]);

const BUCKET: Shape = Object(&[
    KEY,
    optional("calls", Amount),
    optional("perMs", Amount),
    optional("concurrent", Amount),
]);
