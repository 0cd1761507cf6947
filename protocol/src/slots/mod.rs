//! The contracts of the core slots, as traits and as wire types.
//!
//! A slot that may run in the host's process is one trait, which a bundled module implements directly
//! and a host implements again by calling any module over the wire. The code that uses it cannot tell
//! the two apart. The other slots are always processes, and have only wire types.

mod archive;
mod browser;
mod encoded;
mod files;
mod guard;
mod instant;
mod json;
mod judge;
mod kv;
mod kv_answer;
mod kv_client;
mod limiter;
mod models;
mod ocr;
pub mod queue;
mod store;

use std::pin::Pin;

use serde_json::Value;

// For `lf store export`, which only the bundled stores serve. It is no part of the public API.
#[doc(hidden)]
pub use self::archive::{Archive, Part, Sink, Source};
pub use self::browser::{BrowserSession, CloseBrowser, DrivePage, OpenBrowser, PageAnswer};
pub use self::files::{Files, OpenFile, OpenedFile, OwnsFile, PutFile, base_name};
pub use self::guard::{Current, Echo, IsEcho, LoopGuard, OpenGuard, RecordWrite};
pub use self::json::same_json;
pub use self::judge::{Arbitrate, Ruling};
pub use self::kv::{KvCall, KvError, KvOp};
pub use self::kv_answer::{KvAnswer, KvEntry};
#[doc(hidden)]
pub use self::kv_client::{InstallKv, KvClient};
pub use self::limiter::{Acquire, Bucket, Grant, Limiter, OpenLimiter, Release, Throttle};
pub use self::models::{
    CallModel, CostLine, GetModelPrices, ModelAnswer, ModelPrices, Price, Usage,
};
pub use self::ocr::{GetOcrPrices, OcrPrices, OcrText, ReadOcr};
pub use self::store::{OpenStore, OpenedStore, STORE_VERSION, Store};
use crate::{CallError, Slot};

/// What a slot's method gives, in time.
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
        Slot::LoopGuard => &["guard.open", "guard.recordWrite", "guard.isEcho"],
        Slot::Models => &["models.call"],
        Slot::Judge => &["judge.arbitrate"],
        Slot::Files => &["files.put", "files.owns", "files.open"],
        Slot::Ocr => &["ocr.read"],
        Slot::Browser => &["browser.open", "browser.page", "browser.close"],
    }
}
