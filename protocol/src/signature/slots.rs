//! The methods of the core slots.

use super::adapter::RECORD;
use super::definition::{COST, COUNT, OBJECT, Signature, table};
use crate::shape::Shape::{
    self, Amount, Any, Bool, List, Map, Null, Nullable, Tagged, Text, Whole, Word,
};
use crate::shape::object;

pub(super) static SIGNATURES: &[Signature] = table! {
    // The limiter slot
    listed "limiter.open": object! { "settings?": OBJECT } => Null,
    listed "limiter.acquire": object! {
        "key": Text, "cost": Amount, "limits": List(&BUCKET), "holdMs": Amount,
    } => object! { "granted": Bool, "permit?": Text, "retryAt?": Text },
    listed "limiter.release": object! { "permit": Text } => Null,
    listed "limiter.throttle": object! { "key": Text, "until": Text, "replace?": Bool } => Null,
    // The store slot
    listed "store.open": object! { "settings?": OBJECT, "storeVersion?": COUNT }
        => object! { "tenant": Text, "storeVersion?": COUNT },
    listed "kv.get": object! { "install": Text, "key": Text }
        => object! { "found": Bool, "value?": Any },
    listed "kv.set": object! { "install": Text, "key": Text, "value": Any } => Nullable(&OBJECT),
    listed "kv.delete": object! { "install": Text, "key": Text } => object! { "deleted": Bool },
    listed "kv.list": object! { "install": Text, "prefix?": Text, "after?": Text, "limit?": Amount }
        => object! { "entries": List(&object! { "key": Text, "value": Any }), "next?": Text },
    listed "kv.compareAndSet": object! {
        "install": Text, "key": Text, "expected?": Any, "value": Any,
    } => object! { "wrote": Bool },
    listed "queue.commit": object! {
        "pushes?": List(&PUSH), "wakes?": List(&object! { "queue": Text, "key": Text }),
        "swaps?": List(&SWAP), "limit?": Amount,
    } => COMMITTED,
    listed "queue.claim": object! { "queue": Text, "max": COUNT, "leaseMs": Amount, "mark": COUNT }
        => object! { "items": List(&ITEM), "nextDueMs?": Amount },
    listed "queue.settle": object! { "queue": Text, "settlements": List(&SETTLEMENT) } => Amount,
    listed "queue.move": object! {
        "queue": Text, "from": ITEM_STATE, "to": ITEM_STATE, "id?": Text, "note?": Text,
    } => Amount,
    listed "queue.list": object! {
        "max": COUNT, "id?": Text, "queue?": Text, "prefix?": Text, "state?": ITEM_STATE,
        "key?": Text, "after?": Amount, "newest?": Bool,
    } => List(&ITEM),
    listed "queue.watch": object! { "waitMs": Amount, "after?": Text }
        => object! { "next": Text, "queues?": List(&Text), "ended?": List(&Text), "missed?": Bool },
    listed "queue.count": OBJECT => List(&QUEUE_SIZE),
    listed "queue.sweep": object! { "ageMs": Amount }
        => object! { "deleted": Amount, "nextMs?": Amount },
    // The files slot
    listed "files.put": object! { "tenant": Text, "name": Text, "contentType": Text, "bytes": Text }
        => STORED_FILE,
    listed "files.owns": object! { "objectUri": Text, "tenant": Text } => Bool,
    listed "files.open": object! { "objectUri": Text } => object! { "bytes": Text },
    listed "files.read": object! { "objectUri": Text, "offset": Amount, "length": COUNT }
        => object! { "bytes": Text, "size": Amount },
    listed "files.list": object! { "tenant": Text, "limit": Whole(1, u32::MAX), "after?": Text }
        => object! { "files": List(&LISTED_FILE), "next?": Text },
    listed "files.delete": object! { "objectUri": Text, "tenant": Text } => Bool,
    listed "files.begin": object! { "tenant": Text, "name": Text, "contentType": Text } => Text,
    listed "files.write": object! { "objectUri": Text, "offset": Amount, "bytes": Text } => Null,
    listed "files.finish": object! { "objectUris": List(&Text) } => List(&STORED_FILE),
    listed "files.sweep": OBJECT => Amount,
    // The loopGuard slot
    listed "guard.open": object! { "settings?": OBJECT } => Null,
    listed "guard.recordWrite": object! {
        "adapter": Text, "recordType": Text, "externalId": Text, "writer": Text, "record": Any,
    } => Null,
    listed "guard.isEcho": object! {
        "adapter": Text, "externalId": Text, "writer": Text,
        "current?": object! { "recordType": Text, "record": Any },
    } => object! { "echo?": Bool, "read?": object! { "recordType": Text } },
    // The models slot
    listed "models.call": object! {
        "label": Text, "system": Text, "userMessage": Text, "model?": Text, "effort?": Text,
        "maxTokens?": Whole(1, u32::MAX), "schema?": OBJECT, "toolName?": Text,
        "toolDescription?": Text,
    } => object! {
        "text": Text, "data?": Any, "cost?": COST,
        "usage?": object! { "inputTokens": COUNT, "outputTokens": COUNT },
    },
    listed "models.prices": OBJECT
        => object! { "prices": Map(&object! { "input": Amount, "output": Amount }) },
    // The judge slot
    listed "judge.arbitrate": object! {
        "asserted": OBJECT, "candidates": List(&RECORD), "recordType": Text, "constraints?": OBJECT,
        "languageVersion?": Text,
    } => object! { "index?": COUNT, "judgeUnavailable?": Text, "cost?": COST },
    // The ocr slot
    listed "ocr.read": object! { "bytes": Text, "contentType": Text, "name?": Text, "label": Text }
        => object! { "text": Text, "pages": COUNT, "cost?": COST },
    listed "ocr.prices": OBJECT => object! { "perPage": Amount },
    // The browser slot
    listed "browser.open": object! { "viewport?": OBJECT, "userAgent?": Text }
        => object! { "session": Text, "deadlineMs": Amount },
    listed "browser.page": object! {
        "session": Text, "op": Text, "args?": Any, "locator?": List(&Any),
    } => object! { "value?": Any, "bytes?": Text, "url": Text },
    listed "browser.close": object! { "session": Text } => Null,
    // The secrets slot
    listed "secrets.resolve": object! { "ref": Text } => Nullable(&SECRET_RECORD),
    listed "secrets.list": OBJECT
        => List(&object! { "ref": Text, "external": Text, "binding": Any, "version": Any }),
    listed "secrets.writeBack": object! {
        "ref": Text, "fields": Map(&Text), "expectedVersion": Any,
    } => WRITTEN_BACK,
    listed "secrets.lock": object! { "ref": Text, "ttlMs": Amount }
        => Nullable(&object! { "token": Text }),
    listed "secrets.unlock": object! { "ref": Text, "token": Text } => Null,
    listed "secrets.create": SECRET_ENTRY => Nullable(&READ_ONLY),
    listed "secrets.replace": SECRET_ENTRY => Nullable(&READ_ONLY),
    listed "secrets.delete": object! { "ref": Text } => Nullable(&READ_ONLY),
    listed "secrets.assertWritable": object! { "ref": Text } => Nullable(&READ_ONLY),
    // The wake slot
    listed "wake.now": object! { "kind": Text } => Null,
    listed "wake.at": object! { "kind": Text, "at": Text } => Null,
};

const SECRET_RECORD: Shape = object! { "fields": Map(&Text), "version": Any };

const SECRET_ENTRY: Shape = object! {
    "ref": Text, "external": Text, "binding": Any, "fields": Map(&Text),
};

const WRITTEN_BACK: Shape = Tagged(
    "kind",
    &[
        ("written", object! { "record": SECRET_RECORD }),
        ("not_persisted", object! { "record": SECRET_RECORD, "why": Text }),
        ("conflict", object! { "current": SECRET_RECORD }),
        ("missing", OBJECT),
    ],
);

const READ_ONLY: Shape = object! { "kind": Word(&["read_only"]), "reason": Text };

const ITEM_STATE: Shape = Word(&["pending", "done", "dead"]);

const ITEM: Shape = object! {
    "id": Text, "seq": Amount, "queue": Text, "state": ITEM_STATE, "body": Text, "attempts": COUNT,
    "pushedAt": Text, "key?": Text, "note?": Text,
};

const PUSH: Shape = object! {
    "id": Text, "queue": Text, "body": Text, "key?": Text, "state?": ITEM_STATE,
};

const SWAP: Shape = object! { "install": Text, "key": Text, "value": Text, "expected?": Text };

const COMMITTED: Shape = Tagged(
    "outcome",
    &[("done", object! { "added": List(&Bool) }), ("conflict", OBJECT), ("full", OBJECT)],
);

const SETTLEMENT: Shape = object! { "id": Text, "mark": COUNT, "fate": FATE, "note?": Text };

const FATE: Shape = Tagged(
    "kind",
    &[
        ("done", OBJECT),
        ("dead", OBJECT),
        ("wait", object! { "ms": Amount, "key?": Text }),
        ("hold", object! { "ms": Amount }),
    ],
);

const QUEUE_SIZE: Shape = object! {
    "queue": Text, "pending": Amount, "dead": Amount, "done": Amount,
};

/// A ref that the host can open again.
const STORED_FILE: Shape = object! {
    "name?": Text, "contentType?": Text, "size?": Amount,
    "source": object! { "store": Word(&["document"]), "objectUri": Text },
};

const LISTED_FILE: Shape = object! { "ref": STORED_FILE, "storedAt": Text };

const BUCKET: Shape = object! {
    "key": Text, "calls?": Amount, "perMs?": Amount, "concurrent?": Amount,
};
