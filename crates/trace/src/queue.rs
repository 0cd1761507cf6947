//! The spans that have ended, and wait to be exported.
//!
//! The SDK's own batching needs a thread that wakes every few seconds. This queue wakes its reader
//! only when there is something to send.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::settings::Batching;

#[derive(Debug)]
pub struct Queue {
    batching: Batching,
    waiting: Mutex<Waiting>,
    grown: Notify,
}

#[derive(Debug, Default)]
struct Waiting {
    spans: VecDeque<SpanData>,
    /// How many found the queue full.
    dropped: usize,
}

impl Queue {
    pub fn new(batching: Batching) -> Arc<Self> {
        Arc::new(Self { batching, waiting: Mutex::default(), grown: Notify::new() })
    }

    pub fn len(&self) -> usize {
        self.waiting.lock().spans.len()
    }

    /// Returns when a batch is full, or its first span has waited long enough.
    pub async fn batch_is_due(&self) {
        self.reaches(1).await;
        let _ = timeout(self.batching.delay, self.reaches(self.batching.max_batch)).await;
    }

    async fn reaches(&self, length: usize) {
        while self.len() < length {
            self.grown.notified().await;
        }
    }

    pub fn take_batch(&self) -> Vec<SpanData> {
        let spans = &mut self.waiting.lock().spans;
        spans.drain(..spans.len().min(self.batching.max_batch)).collect()
    }

    /// How many spans have been dropped since this was last asked.
    pub fn take_dropped(&self) -> usize {
        std::mem::take(&mut self.waiting.lock().dropped)
    }

    fn push(&self, span: SpanData) {
        let Waiting { spans, dropped } = &mut *self.waiting.lock();
        if spans.len() >= self.batching.max_queue {
            *dropped += 1;
            return;
        }
        spans.push_back(span);
        if spans.len() == 1 || spans.len() == self.batching.max_batch {
            self.grown.notify_one();
        }
    }
}

/// Puts the SDK's spans in a queue. Flushing is left to the queue's reader, since it must not block.
#[derive(Debug)]
pub struct Enqueue(pub Arc<Queue>);

impl SpanProcessor for Enqueue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        self.0.push(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
