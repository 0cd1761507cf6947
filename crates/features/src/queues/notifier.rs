//! Tells the tasks that wait in this process that something in the store has changed.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Keeps a channel for each topic that has a subscriber.
#[derive(Default)]
pub struct Notifier(Mutex<HashMap<String, watch::Sender<()>>>);

pub struct Subscription<'a> {
    notifier: &'a Notifier,
    topic: String,
    changes: watch::Receiver<()>,
}

impl Notifier {
    /// Subscribe before reading the store, so that no change is missed.
    pub fn subscribe(&self, topic: String) -> Subscription<'_> {
        let changes = self.0.lock().entry(topic.clone()).or_default().subscribe();
        Subscription { notifier: self, topic, changes }
    }

    pub fn notify(&self, topic: &str) {
        if let Some(sender) = self.0.lock().get(topic) {
            sender.send_replace(());
        }
    }

    pub fn notify_all(&self) {
        self.0.lock().values().for_each(|sender| sender.send_replace(()));
    }
}

impl Subscription<'_> {
    pub async fn changed(&mut self) {
        // This cannot fail: the sender is kept for as long as its topic has a subscriber.
        let _ = self.changes.changed().await;
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut topics = self.notifier.0.lock();
        if topics.get(&self.topic).is_some_and(|sender| sender.receiver_count() == 1) {
            topics.remove(&self.topic);
        }
    }
}
