//! Tells those who wait in this process that something in the store has changed.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

/// A bell for each topic that someone listens to.
#[derive(Default)]
pub struct Bells(Mutex<HashMap<String, watch::Sender<()>>>);

/// Hears every ring from when it was made, so a look at the store made after that misses nothing.
pub struct Ear<'a> {
    bells: &'a Bells,
    topic: String,
    rings: watch::Receiver<()>,
}

impl Bells {
    pub fn listen(&self, topic: String) -> Ear<'_> {
        let rings = self.0.lock().entry(topic.clone()).or_default().subscribe();
        Ear { bells: self, topic, rings }
    }

    pub fn ring(&self, topic: &str) {
        if let Some(bell) = self.0.lock().get(topic) {
            bell.send_replace(());
        }
    }

    pub fn ring_all(&self) {
        self.0.lock().values().for_each(|bell| bell.send_replace(()));
    }
}

impl Ear<'_> {
    pub async fn rung(&mut self) {
        // The bell lives for as long as any ear does.
        let _ = self.rings.changed().await;
    }
}

impl Drop for Ear<'_> {
    fn drop(&mut self) {
        let mut bells = self.bells.0.lock();
        if bells.get(&self.topic).is_some_and(|bell| bell.receiver_count() == 1) {
            bells.remove(&self.topic);
        }
    }
}
