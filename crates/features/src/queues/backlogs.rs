//! What waits in the store's queues, for the metrics.

use std::collections::BTreeMap;

use lf_protocol::slots::queue::QueueSize;

use super::store::{QueueName, waiting};

#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub pending: u64,
    pub dead: u64,
}

/// Empty queues are left out.
#[derive(Default)]
pub struct Backlogs {
    /// By listen or group.
    pub receipts: BTreeMap<String, Backlog>,
    /// The deliveries of all a module's webhooks, by module.
    pub deliveries: BTreeMap<String, Backlog>,
    /// How many items count against `max_waiting`, by queue.
    pub waiting: BTreeMap<String, u64>,
    pub max_waiting: u64,
}

impl Backlogs {
    pub(crate) fn new(sizes: Vec<QueueSize>, max_waiting: u64) -> Self {
        let mut all = Self { max_waiting, ..Self::default() };
        let add = |to: &mut BTreeMap<String, Backlog>, name, size: &QueueSize| {
            let backlog = to.entry(name).or_default();
            backlog.pending += size.pending;
            backlog.dead += size.dead;
        };
        for size in sizes.iter().filter(|size| waiting(size) > 0) {
            match QueueName::parse(&size.queue) {
                Some(QueueName::Receipts(listen)) => add(&mut all.receipts, listen, size),
                Some(QueueName::Deliveries { module, .. }) => {
                    add(&mut all.deliveries, module, size)
                }
                Some(QueueName::Awaits(_)) => {}
                // The other queues cannot fill.
                _ => continue,
            }
            all.waiting.insert(size.queue.clone(), waiting(size));
        }
        all
    }
}
