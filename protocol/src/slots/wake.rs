//! The `wake` slot, which is told when work is due.

use jiff::Timestamp;

use super::{Outcome, Settings, instant};
use crate::methods::methods;
use crate::wire::objects;

/// The kind of work when a receipt can be claimed.
pub const FIRE_EVENT: &str = "fire_event";
/// The kind of work when an await has ended.
pub const WAKE_AWAIT: &str = "wake_await";

/// Starts workers that scale from zero. The work is stored already, so a failure loses nothing.
pub trait Waker: Send + Sync {
    /// Takes the module's settings. No host calls this: a kit does, before the first request.
    fn open(&self, _settings: Settings) -> Outcome<'_, ()> {
        Box::pin(async { Ok(()) })
    }
    /// Work is due.
    fn now(&self, request: WakeNow) -> Outcome<'_, ()>;
    /// Work may be due later. This answers at once, and replaces no earlier request.
    fn at(&self, request: WakeAt) -> Outcome<'_, ()>;
}

objects! {
    /// The params of `wake.now`.
    pub struct WakeNow {
        /// The kind of work, such as [`FIRE_EVENT`] or [`WAKE_AWAIT`].
        required kind: String,
    }

    /// The params of `wake.at`.
    pub struct WakeAt {
        /// As in [`WakeNow::kind`].
        required kind: String,
        /// When the work is due.
        #[serde(serialize_with = "instant::serialize")]
        required at: Timestamp,
    }
}

methods! {
    "wake.now": WakeNow => (),
    "wake.at": WakeAt => (),
}
