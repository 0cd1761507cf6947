//! What one copy of a module has said of itself. It is forgotten with the copy.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;

/// Callers choose some of the questions, so past this size it starts afresh.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Memory(Mutex<(HashMap<String, Arc<RawValue>>, usize)>);

impl Memory {
    pub fn recall(&self, question: &str) -> Option<Arc<RawValue>> {
        self.0.lock().0.get(question).cloned()
    }

    pub fn keep(&self, question: String, answer: Arc<RawValue>) -> Arc<RawValue> {
        let mut memory = self.0.lock();
        if memory.1 > MAX_BYTES {
            *memory = Default::default();
        }
        memory.1 += question.len() + answer.get().len();
        memory.0.insert(question, Arc::clone(&answer));
        answer
    }
}
