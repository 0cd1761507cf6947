//! What the contracts of all slots share.

use std::pin::Pin;

use serde_json::Value;

use crate::{CallError, Slot};

/// The future that a slot's method returns.
pub type Outcome<'a, T> = Pin<Box<dyn Future<Output = Result<T, CallError>> + Send + 'a>>;

/// The settings of the install that fills a slot.
pub type Settings = serde_json::Map<String, Value>;

/// The methods that a module must list to fill `slot`.
#[doc(hidden)]
pub fn required_methods(slot: Slot) -> &'static [&'static str] {
    match slot {
        Slot::Limiter => {
            &["limiter.open", "limiter.acquire", "limiter.release", "limiter.throttle"]
        }
        Slot::Store => &[
            "store.open",
            "kv.get",
            "kv.set",
            "kv.delete",
            "kv.list",
            "kv.compareAndSet",
            "queue.commit",
            "queue.claim",
            "queue.settle",
            "queue.move",
            "queue.list",
            "queue.count",
            "queue.sweep",
        ],
        Slot::LoopGuard => &["guard.open", "guard.recordWrite"],
        Slot::Models => &["models.call"],
        Slot::Judge => &["judge.arbitrate"],
        Slot::Files => &["files.put", "files.owns", "files.open"],
        Slot::Ocr => &["ocr.read"],
        Slot::Browser => &["browser.open", "browser.page", "browser.close"],
        Slot::Secrets => &[
            "secrets.resolve",
            "secrets.list",
            "secrets.writeBack",
            "secrets.lock",
            "secrets.unlock",
            "secrets.create",
            "secrets.replace",
            "secrets.delete",
            "secrets.assertWritable",
        ],
        Slot::Wake => &["wake.now", "wake.at"],
    }
}
