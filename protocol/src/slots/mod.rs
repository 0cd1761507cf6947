//! The contracts of the core slots, as traits and as wire types.
//!
//! A slot is one trait, which a bundled module implements directly and a host implements again by
//! calling any module over the wire. The code that uses a slot cannot tell the two apart.

mod instant;
mod json;
mod kv;
mod kv_answer;
mod limiter;
pub mod queue;
mod store;

use std::pin::Pin;

use serde_json::Value;

pub use self::json::same_json;
pub use self::kv::{KvCall, KvError, KvOp};
pub use self::kv_answer::{KvAnswer, KvEntry};
pub use self::limiter::{Acquire, Bucket, Grant, Limiter, OpenLimiter, Release, Throttle};
pub use self::store::{OpenStore, OpenedStore, STORE_VERSION, Store};
use crate::{CallError, Slot};

/// What a slot's method gives, in time.
pub type Outcome<'a, T> = Pin<Box<dyn Future<Output = Result<T, CallError>> + Send + 'a>>;

/// The settings of the install that fills a slot.
pub type Settings = serde_json::Map<String, Value>;

/// The methods that a module must list to fill `slot`. None for a slot that has no contract here.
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
        Slot::LoopGuard | Slot::Models | Slot::Judge | Slot::Files | Slot::Ocr | Slot::Browser => {
            &[]
        }
    }
}
