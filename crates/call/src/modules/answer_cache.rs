//! The answers in which one instance has described itself. They are dropped with the instance.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;

/// Callers choose some of the keys, so the cache is emptied when it passes this size.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct AnswerCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    answers: HashMap<String, Arc<RawValue>>,
    bytes: usize,
}

impl AnswerCache {
    pub fn get(&self, key: &str) -> Option<Arc<RawValue>> {
        self.0.lock().answers.get(key).cloned()
    }

    /// Stores `answer`, and returns it.
    pub fn insert(&self, key: String, answer: Arc<RawValue>) -> Arc<RawValue> {
        let mut entries = self.0.lock();
        if entries.bytes > MAX_BYTES {
            *entries = Entries::default();
        }
        entries.bytes += key.len() + answer.get().len();
        entries.answers.insert(key, Arc::clone(&answer));
        answer
    }
}
