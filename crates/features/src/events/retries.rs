//! When to try again for each connection whose reconciling has failed. One customer's failure so
//! neither repeats nor delays the work for the others. Free of I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lf_base::Backoff;
use tokio::time::Instant;

use crate::listens::Connections;

pub const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// By connection: its failures in a row, and when it is due.
#[derive(Default)]
pub struct Retries(BTreeMap<String, (u32, Instant)>);

impl Retries {
    /// The failing connections that are due, or that are to be worked on anyway.
    pub fn due(&self, now: Instant, anyway: &Connections) -> Vec<String> {
        let due = self.0.iter().filter(|(name, (_, at))| *at <= now || anyway.contains(Some(name)));
        due.map(|(name, _)| name.clone()).collect()
    }

    /// The failing connections that are not among those to be worked on.
    pub fn waiting(&self, tried: &Connections) -> BTreeSet<String> {
        self.0.keys().filter(|name| !tried.contains(Some(name))).cloned().collect()
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.values().map(|(_, at)| *at).min()
    }

    pub fn record(&mut self, now: Instant, tried: &Connections, failed: BTreeSet<String>) {
        self.0.retain(|name, _| !tried.contains(Some(name)) || failed.contains(name));
        for name in failed {
            let before = self.0.get(&name).map(|(failures, _)| *failures);
            if before.is_none() || tried.contains(Some(&name)) {
                let failures = before.unwrap_or(0).saturating_add(1);
                self.0.insert(name, (failures, now + BACKOFF.delay(failures)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_connection_backs_off_alone() {
        let (mut retries, now) = (Retries::default(), Instant::now());
        for _ in 0..10 {
            retries.record(now, &Connections::of(["old"]), ["old".into()].into());
        }
        retries.record(now, &Connections::of(["new"]), ["new".into()].into());
        let soon = now + Duration::from_secs(5);

        assert_eq!(retries.due(soon, &Connections::default()), ["new"]);
        assert_eq!(retries.due(now, &Connections::of(["old"])), ["old"]);
        retries.record(soon, &Connections::All, BTreeSet::new());
        assert_eq!(retries.next(), None);
    }
}
