//! The methods of the core slots.

use super::adapter::RECORD;
use super::definition::{COUNT, OBJECT, Signature, listed};
use crate::envelope::COST;
use crate::shape::Shape::{
    self, Amount, Any, Bool, List, Map, Null, Nullable, Object, Tagged, Text, Whole, Word,
};
use crate::shape::{Key, key, optional};

pub(super) static SIGNATURES: &[Signature] = &[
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

const SETTINGS: Key = optional("settings", OBJECT);
const STORE_VERSION: Key = optional("storeVersion", Whole(0, u32::MAX));
const INSTALL: Key = key("install", Text);
const KEY: Key = key("key", Text);
const VALUE: Key = key("value", Any);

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
