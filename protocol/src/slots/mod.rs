//! The contracts of the core slots, as traits and as wire types.
//!
//! A slot that may run in the host's process is one trait, which a bundled module implements
//! directly and a host implements again by calling any module over the wire. The code that uses it
//! cannot tell the two apart. The other slots are always processes. `secrets` and `wake` have a
//! trait too, and the rest only wire types.

mod archive;
mod browser;
mod contract;
mod damaged;
mod encoded;
mod files;
mod guard;
mod instant;
mod json;
mod judge;
mod kv;
mod kv_client;
mod limiter;
mod models;
mod ocr;
pub mod queue;
mod secrets;
mod store;
mod wake;

// For `lf store export`, which only the bundled stores serve. It is not part of the public API.
#[doc(hidden)]
pub use self::archive::{Archive, Edit, Part, Sink, Source};
pub use self::browser::{BrowserSession, CloseBrowser, DrivePage, OpenBrowser, PageAnswer};
#[doc(hidden)]
pub use self::contract::required_methods;
pub use self::contract::{Outcome, Settings};
#[doc(hidden)]
pub use self::damaged::{listed_value, stored_text, stored_value};
pub use self::files::{
    BeginDraft, DeleteFile, FilePage, FileRange, Files, FinishDrafts, ListFiles, ListedFile,
    OpenFile, OpenedFile, OwnsFile, PutFile, ReadRange, SweepDrafts, WriteDraft, base_name,
};
pub use self::guard::{Current, Echo, IsEcho, LoopGuard, OpenGuard, RecordWrite};
pub use self::json::same_json;
pub use self::judge::{Arbitrate, Ruling};
pub use self::kv::{KvAnswer, KvCall, KvEntry, KvError, KvOp};
#[doc(hidden)]
pub use self::kv_client::{InstallKv, KvClient};
pub use self::limiter::{Acquire, Bucket, Grant, Limiter, OpenLimiter, Release, Throttle};
pub use self::models::{
    CallModel, CostLine, GetModelPrices, ModelAnswer, ModelPrices, Price, Usage,
};
pub use self::ocr::{GetOcrPrices, OcrPrices, OcrText, ReadOcr};
pub use self::secrets::{
    AssertWritable, Binding, CreateSecret, DeleteSecret, ListSecrets, ListedSecret, LockSecret,
    ReadOnly, ReplaceSecret, ResolveSecret, SecretEntry, SecretLock, SecretRecord, Secrets,
    UnlockSecret, WriteBack, WrittenBack,
};
pub use self::store::{OpenStore, OpenedStore, STORE_VERSION, Store};
pub use self::wake::{FIRE_EVENT, WAKE_AWAIT, WakeAt, WakeNow, Waker};
