//! A call's id, and how it reaches the answer to the request that the call was made for.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use lf_trace::Span;
use parking_lot::Mutex;

const PREFIX: &str = "call_";

tokio::task_local! {
    static LAST_CALL: LastCall;
}

/// A count from a random start, so that the ids of two hosts, or of two runs of one, do not meet.
#[derive(Clone, Copy, PartialEq)]
pub struct CallId(NonZeroU64);

impl CallId {
    pub fn next() -> Self {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| (rand::random::<u64>() / 2).into());
        Self(NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix(PREFIX)?, 16).ok().and_then(NonZeroU64::new).map(Self)
    }

    /// The id as ASCII. Every answer needs it, so it takes neither an allocation nor a formatter.
    pub fn to_bytes(self) -> [u8; PREFIX.len() + 16] {
        let mut text = [0; _];
        let (prefix, digits) = text.split_at_mut(PREFIX.len());
        prefix.copy_from_slice(PREFIX.as_bytes());
        for (digit, shift) in digits.iter_mut().zip((0..16).rev()) {
            *digit = b"0123456789abcdef"[(self.0.get() >> (4 * shift)) as usize % 16];
        }
        text
    }

    /// Tells the [`LastCall`] that tracks this task, if any, that this call has ended.
    pub(crate) fn note_as_last(self) {
        let _ = LAST_CALL.try_with(|last| *last.0.lock() = Some(self));
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_bytes()))
    }
}

/// The last call that has ended in some work, such as the handling of one request.
#[derive(Clone, Default)]
pub struct LastCall(Arc<Mutex<Option<CallId>>>);

impl LastCall {
    pub fn track<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        LAST_CALL.scope(self.clone(), work)
    }

    pub fn take(&self) -> Option<CallId> {
        self.0.lock().take()
    }
}

/// Wraps work that is about to be spawned, so that its calls still belong to this task's request:
/// its answer gets their id, and its span is their parent.
pub fn for_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let last_call = LAST_CALL.try_with(LastCall::clone).unwrap_or_default();
    last_call.track(Span::current().scope(work))
}
