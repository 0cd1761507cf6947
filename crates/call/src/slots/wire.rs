//! A slot that a module fills: each of its methods is one dispatch.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::methods::{FileRef, Method};
use lf_protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Count, Item, ListItems, Move, News, QueueSize, Settle,
    Sweep, Swept, Watch,
};
use lf_protocol::slots::{
    Acquire, Echo, Files, Grant, IsEcho, KvAnswer, KvCall, Limiter, LoopGuard, OpenFile, OpenGuard,
    OpenLimiter, OpenStore, OpenedFile, OpenedStore, Outcome, OwnsFile, PutFile, RecordWrite,
    Release, STORE_VERSION, Settings, Store, Throttle,
};
use lf_protocol::{CallError, Request, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep, timeout};

use crate::dispatch;
use crate::dispatch::{Delivery, DispatchState, dispatch};
use crate::modules::Module;

/// Between attempts to reach a remote module, whose return no event announces.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What an answer may hold beside a file.
const ENVELOPE: usize = 64 << 10;

pub struct ModuleSlot {
    module: Arc<Module>,
    max_answer: usize,
}

impl ModuleSlot {
    pub fn new(module: Arc<Module>, max_body_size: usize) -> Self {
        // An answer may be the base64 of a file that is as large as a body can be.
        let max_answer = max_body_size.div_ceil(3).saturating_mul(4).saturating_add(ENVELOPE);
        Self { module, max_answer }
    }

    /// The module that fills the slot.
    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Calls a method within the module's `callTimeout`. An error keeps the answer's `retryAfter`.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<T, CallError> {
        self.call(method, params, |result| T::deserialize(result)).await
    }

    /// Opens the store again with the settings that it has, which is harmless.
    pub(super) async fn tenant(&self) -> Result<String, CallError> {
        let instance = self.module.lease().await.map_err(dispatch::unavailable)?;
        let settings = instance.settings.as_deref().map(Settings::deserialize).transpose();
        let settings = settings.map_err(|error| dispatch::refusal(code::BAD_REQUEST, error))?;
        drop(instance);
        let asked =
            OpenStore { settings: settings.unwrap_or_default(), store_version: STORE_VERSION };
        Ok(self.typed(asked).await?.tenant)
    }

    fn typed<M: Method<Output: Send> + Send + Sync + 'static>(
        &self,
        params: M,
    ) -> Outcome<'_, M::Output> {
        Box::pin(async move { self.ask(M::NAME, &params).await })
    }

    async fn call<T, E: Display>(
        &self,
        method: &str,
        params: &impl Serialize,
        read: impl FnOnce(&RawValue) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let params =
            to_raw_value(params).map_err(|error| dispatch::refusal(code::BAD_REQUEST, error))?;
        let (limit, dispatch_state) = (self.module.spec().timeouts.call, DispatchState::default());
        let delivery =
            timeout(limit, self.deliver(&Request::new(method, &params), &dispatch_state)).await;
        let delivery = delivery
            .map_err(|_| dispatch::timed_out(self.module.name(), limit, &dispatch_state))??;
        let answer = delivery.answer(method)?;
        delivery.check_result(&answer)?;
        let retry_after = answer.retry_after.map(Duration::from_secs_f64);
        let result =
            answer.outcome.map_err(|error| CallError { retry_after, ..delivery.error(error) })?;
        read(result).map_err(|problem| delivery.invalid(format_args!("{method}: {problem}")))
    }

    /// A started module is waited for by its lease. A remote one gets the same time to come back.
    async fn deliver(
        &self,
        request: &Request<'_>,
        dispatch_state: &DispatchState,
    ) -> Result<Delivery, CallError> {
        let give_up = Instant::now() + self.module.spec().timeouts.start;
        let mut pause = FIRST_PAUSE;
        loop {
            match dispatch(&self.module, request, dispatch_state, self.max_answer).await {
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

impl Limiter for ModuleSlot {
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

impl Files for ModuleSlot {
    fn put(&self, params: PutFile) -> Outcome<'_, FileRef> {
        self.typed(params)
    }

    fn owns(&self, params: OwnsFile) -> Outcome<'_, bool> {
        self.typed(params)
    }

    fn open(&self, params: OpenFile) -> Outcome<'_, OpenedFile> {
        self.typed(params)
    }
}

impl LoopGuard for ModuleSlot {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        self.typed(OpenGuard { settings })
    }

    fn record_write(&self, params: RecordWrite) -> Outcome<'_, ()> {
        self.typed(params)
    }

    fn is_echo(&self, params: IsEcho) -> Outcome<'_, Echo> {
        self.typed(params)
    }
}

impl Store for ModuleSlot {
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

    fn is_shared(&self) -> bool {
        self.module.manifest().is_some_and(|it| it.offers(Watch::NAME))
    }

    fn watch(&self, params: Watch) -> Outcome<'_, News> {
        self.typed(params)
    }
}
