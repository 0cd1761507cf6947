//! A slot that a module fills: each of the trait's methods is one dispatch.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::methods::Method;
use lf_protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Count, Item, ListItems, Move, QueueSize, Settle, Sweep,
    Swept,
};
use lf_protocol::slots::{
    Acquire, Grant, KvAnswer, KvCall, Limiter, OpenLimiter, OpenStore, OpenedStore, Outcome,
    Release, Settings, Store, Throttle,
};
use lf_protocol::{CallError, Request, code};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep, timeout};

use crate::dispatch::{self, Delivery, Flight, dispatch};
use crate::supervisor::Module;

/// Between attempts to reach a remote module, whose return no event announces.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Wire {
    module: Arc<Module>,
    max_body_size: usize,
}

impl Wire {
    pub fn new(module: Arc<Module>, max_body_size: usize) -> Self {
        Self { module, max_body_size }
    }

    fn typed<M: Method<Output: Send> + Send + Sync + 'static>(
        &self,
        params: M,
    ) -> Outcome<'_, M::Output> {
        Box::pin(async move {
            self.call(M::NAME, &params, |result| M::Output::deserialize(result)).await
        })
    }

    async fn call<T, E: Display>(
        &self,
        method: &str,
        params: &impl Serialize,
        read: impl FnOnce(&RawValue) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let params =
            to_raw_value(params).map_err(|error| dispatch::refusal(code::BAD_REQUEST, error))?;
        let (limit, flight) = (self.module.spec().timeouts.call, Flight::default());
        let delivery = timeout(limit, self.deliver(&Request::new(method, &params), &flight)).await;
        let delivery =
            delivery.map_err(|_| dispatch::timed_out(self.module.name(), limit, &flight))??;
        let answer = delivery.answer(method)?;
        delivery.check_result(&answer)?;
        let result = answer.outcome.map_err(|error| delivery.error(error))?;
        read(result).map_err(|problem| delivery.invalid(format_args!("{method}: {problem}")))
    }

    /// A started module is waited for by its lease. A remote one gets the same time to come back.
    async fn deliver(&self, request: &Request<'_>, flight: &Flight) -> Result<Delivery, CallError> {
        let give_up = Instant::now() + self.module.spec().timeouts.start;
        let mut pause = FIRST_PAUSE;
        loop {
            match dispatch(&self.module, request, flight, self.max_body_size).await {
                Err(error) if self.is_away(&error) && Instant::now() + pause < give_up => {
                    sleep(pause).await
                }
                outcome => return outcome,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn is_away(&self, error: &CallError) -> bool {
        error.code == code::MODULE_UNAVAILABLE && !self.module.view().serving.is_empty()
    }
}

impl Limiter for Wire {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        self.typed(OpenLimiter { settings })
    }

    fn acquire(&self, params: Acquire) -> Outcome<'_, Grant> {
        self.typed(params)
    }

    fn release(&self, params: Release) -> Outcome<'_, ()> {
        self.typed(params)
    }

    fn throttle(&self, params: Throttle) -> Outcome<'_, ()> {
        self.typed(params)
    }
}

impl Store for Wire {
    fn open(&self, params: OpenStore) -> Outcome<'_, OpenedStore> {
        self.typed(params)
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        Box::pin(async move {
            self.call(call.method(), &call, |result| call.op.read_answer(result)).await
        })
    }

    fn commit(&self, params: Commit) -> Outcome<'_, Committed> {
        self.typed(params)
    }

    fn claim(&self, params: Claim) -> Outcome<'_, Claimed> {
        self.typed(params)
    }

    fn settle(&self, params: Settle) -> Outcome<'_, u64> {
        self.typed(params)
    }

    fn move_items(&self, params: Move) -> Outcome<'_, u64> {
        self.typed(params)
    }

    fn list(&self, params: ListItems) -> Outcome<'_, Vec<Item>> {
        self.typed(params)
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.typed(Count {})
    }

    fn sweep(&self, params: Sweep) -> Outcome<'_, Swept> {
        self.typed(params)
    }
}
