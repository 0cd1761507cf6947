//! Works through one queue: claims what is due, keeps the claim alive, and settles it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lf_protocol::slots::queue::{Claim, Fate, Item, Settle, Settlement};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::duty::{Duty, LISTENS};
use super::{EventError, Events, clock};

/// Short, since it is how long the work of a host that was killed stays undone.
const LEASE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(2);
/// The longest pause between tries at a store that fails.
const STORE_PAUSE: Duration = Duration::from_secs(5);
/// An item that this `lf` cannot read is left for one that can.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(600);
const AWAITS_AT_ONCE: usize = 32;

/// What a turn of work makes of its item.
pub struct Verdict {
    pub fate: Fate,
    pub note: Option<String>,
}

impl Verdict {
    pub fn wait(span: Duration, note: Option<String>) -> Self {
        Self { fate: Fate::Wait { ms: clock::millis(span), key: None }, note }
    }
}

impl Events {
    /// Says that `duty` may have work.
    pub(super) fn rouse(self: &Arc<Self>, duty: &Duty) {
        if self.is_running() && self.capacity(duty) > 0 {
            let spawn =
                || AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).work(duty.clone())));
            self.workers.lock().entry(duty.clone()).or_insert_with(spawn);
        }
        self.bells.ring(&duty.queue());
        if let Duty::Deliver(_) = duty {
            self.bells.ring(LISTENS);
        }
    }

    /// Takes up what was left in the store.
    pub(super) async fn resume(self: Arc<Self>) {
        let sizes = loop {
            match self.store.count().await {
                Ok(sizes) => break sizes,
                Err(_) => sleep(STORE_PAUSE).await,
            }
        };
        for duty in sizes.iter().filter(|it| it.pending > 0).filter_map(|it| Duty::of(&it.queue)) {
            // A lazy module's tasks are known only from its manifest.
            if let Duty::Periodic { module, .. } = &duty
                && let Some(module) = self.supervisor.module(module)
                && module.manifest().is_none()
            {
                self.tasks.spawn(async move { drop(module.ready().await) });
            }
            self.rouse(&duty);
        }
    }

    /// How many of a duty's items may be in hand at once, as things stand.
    fn capacity(&self, duty: &Duty) -> usize {
        match duty {
            Duty::Deliver(listen) => self.fired(listen).map_or(0, |listen| listen.concurrency),
            Duty::Poll(_) | Duty::Periodic { .. } => self.schedule(duty).is_some().into(),
            Duty::Awaits(_) => AWAITS_AT_ONCE,
        }
    }

    async fn work(self: Arc<Self>, duty: Duty) {
        let (mut ear, mut in_hand) = (self.bells.listen(duty.queue()), FuturesUnordered::new());
        let mut failures = 0;
        while self.is_running() {
            let room = self.capacity(&duty).saturating_sub(in_hand.len());
            let (mark, mut pause) = (rand::random(), Duration::MAX);
            if room > 0 {
                let (queue, lease_ms) = (duty.queue(), clock::millis(LEASE));
                match self.store.claim(Claim { queue, max: room as u32, lease_ms, mark }).await {
                    Ok(claimed) => {
                        failures = 0;
                        pause = claimed.next_due_ms.map_or(pause, Duration::from_millis);
                        for item in claimed.items {
                            let turn = Arc::clone(&self).turn(duty.clone(), item, mark);
                            in_hand.push(self.tasks.spawn(turn));
                            pause = Duration::ZERO;
                        }
                    }
                    Err(error) => {
                        failures += 1;
                        if failures == 1 {
                            tracing::error!("{duty}: the store failed: {}", error.message);
                        }
                        pause = clock::pause(failures, STORE_PAUSE);
                    }
                }
            }
            if !pause.is_zero() {
                tokio::select! {
                    () = ear.rung() => {}
                    () = sleep(pause) => {}
                    Some(_) = in_hand.next() => {}
                }
            }
            while let Some(Some(_)) = futures_util::FutureExt::now_or_never(in_hand.next()) {}
        }
    }

    async fn turn(self: Arc<Self>, duty: Duty, item: Item, mark: u32) {
        let verdict = tokio::select! {
            verdict = Box::pin(self.perform(&duty, &item)) => verdict,
            never = self.hold(&item, mark) => match never {},
        };
        let verdict = verdict.unwrap_or_else(|error| {
            tracing::error!("{duty}: {error}");
            Verdict::wait(UNREADABLE_PAUSE, None)
        });
        // If this fails, the lease lapses and the work is done again.
        self.settle(&item, mark, verdict).await;
        self.bells.ring(&item.id);
    }

    async fn perform(self: &Arc<Self>, duty: &Duty, item: &Item) -> Result<Verdict, EventError> {
        match duty {
            Duty::Deliver(listen) => self.deliver(listen, item).await,
            Duty::Poll(_) | Duty::Periodic { .. } => self.tick(duty, item).await,
            Duty::Awaits(_) => self.look_again(item).await,
        }
    }

    async fn hold(&self, item: &Item, mark: u32) -> Infallible {
        loop {
            sleep(RENEWAL).await;
            let fate = Fate::Hold { ms: clock::millis(LEASE) };
            self.settle(item, mark, Verdict { fate, note: None }).await;
        }
    }

    async fn settle(&self, item: &Item, mark: u32, Verdict { fate, note }: Verdict) {
        let settlements = vec![Settlement { id: item.id.clone(), mark, fate, note }];
        let settle = Settle { queue: item.queue.clone(), settlements };
        if let Err(error) = self.store.settle(settle).await {
            let (queue, id) = (&item.queue, &item.id);
            tracing::warn!("{queue}: {id} may be done again: the store failed: {}", error.message);
        }
    }
}
