//! A slot that a module fills: each of its methods is one dispatch.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use lf_base::Backoff;
use lf_protocol::methods::{FileRef, Method};
use lf_protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Count, Item, ListItems, Move, QueueChanges, QueueSize,
    Settle, Sweep, Swept, Watch,
};
use lf_protocol::slots::{
    Acquire, BeginDraft, DeleteFile, Echo, FilePage, FileRange, Files, FinishDrafts, Grant, IsEcho,
    KvAnswer, KvCall, Limiter, ListFiles, LoopGuard, OpenFile, OpenGuard, OpenLimiter, OpenStore,
    OpenedFile, OpenedStore, Outcome, OwnsFile, PutFile, ReadRange, RecordWrite, Release,
    STORE_VERSION, Settings, Store, SweepDrafts, Throttle, WakeAt, WakeNow, Waker, WriteDraft,
};
use lf_protocol::{CallError, Request, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use crate::dispatch::{self, Delivery, DispatchState, dispatch, log_failure, timed_out};
use crate::modules::Module;

/// A remote module is polled, because no event announces its return.
const RECONNECT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(1));
/// How many bytes an answer may hold beside a file.
const ENVELOPE_ALLOWANCE: usize = 64 << 10;
/// However small `maxBodySize` is, a page of items may end in a webhook's largest delivery.
const MIN_QUEUE_ANSWER_SIZE: usize = 64 << 20;

pub struct ModuleSlot {
    module: Arc<Module>,
    max_answer_size: usize,
}

impl ModuleSlot {
    pub(super) fn new(module: Arc<Module>, max_body_size: usize) -> Self {
        // An answer may be the base64 of a file that is as large as a body can be.
        let max_answer_size =
            max_body_size.div_ceil(3).saturating_mul(4).saturating_add(ENVELOPE_ALLOWANCE);
        Self { module, max_answer_size }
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
        self.call(method, params, DispatchState::default(), |result| T::deserialize(result)).await
    }

    /// Learns the tenant by opening the store again with the same settings, which is harmless.
    pub(super) async fn tenant(&self) -> Result<String, CallError> {
        let instance = self.module.lease().await.map_err(dispatch::unavailable)?;
        let settings = instance.parsed_settings().map_err(dispatch::bad_request)?;
        let state = DispatchState::default();
        if !instance.spec.install.is_empty() {
            state.reserve_for(&instance.spec);
        }
        drop(instance);
        let asked = OpenStore { settings, store_version: STORE_VERSION };
        let opened = self.call(OpenStore::NAME, &asked, state, |raw| OpenedStore::deserialize(raw));
        Ok(opened.await?.tenant)
    }

    fn typed<M: Method<Output: Send> + Send + Sync + 'static>(
        &self,
        params: M,
    ) -> Outcome<'_, M::Output> {
        Box::pin(async move { self.ask(M::NAME, &params).await })
    }

    pub(super) async fn call<T, E: Display>(
        &self,
        method: &str,
        params: &impl Serialize,
        state: DispatchState,
        read: impl FnOnce(&RawValue) -> Result<T, E>,
    ) -> Result<T, CallError> {
        self.call_unlogged(method, params, state, read).await.inspect_err(|error| {
            // The host learns in this way that a store is not shared.
            if method != Watch::NAME || error.code != code::METHOD_NOT_IMPLEMENTED {
                log_failure(&self.module, method, error, None);
            }
        })
    }

    async fn call_unlogged<T, E: Display>(
        &self,
        method: &str,
        params: &impl Serialize,
        state: DispatchState,
        read: impl FnOnce(&RawValue) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let params = dispatch::encode_params(params)?;
        let at_least = if method.starts_with("queue.") { MIN_QUEUE_ANSWER_SIZE } else { 0 };
        let (module, max_answer_size) =
            (Arc::clone(&self.module), self.max_answer_size.max(at_least));
        let (state, name) = (Arc::new(state), method.to_owned());
        let shared = Arc::clone(&state);
        let work = Box::pin(async move {
            deliver(&module, &Request::new(&name, &params), &shared, max_answer_size).await
        });
        let limit = self.module.spec().timeouts.call;
        let deadline = Instant::now() + limit;
        let delivery = if method == Watch::NAME {
            // A long poll is no work, so it ends with its caller, and does not hold up a stop.
            let mut work = work;
            let delivery = timeout_at(deadline, &mut work).await;
            if let (Err(_), Some((instance, number))) = (&delivery, state.sent_to()) {
                instance.traffic.note_timeout(number);
            }
            delivery
        } else {
            state.run(work, deadline, deadline).await
        };
        let delivery = delivery.map_err(|_| timed_out(self.module.name(), limit, &state))??;
        let answer = delivery.answer(method)?;
        delivery.check_result(&answer)?;
        let retry_after = answer.retry_after.map(Duration::from_secs_f64);
        let result =
            answer.outcome.map_err(|error| CallError { retry_after, ..delivery.error(error) })?;
        read(result.to_raw())
            .map_err(|problem| delivery.invalid(format_args!("{method}: {problem}")))
    }
}

/// Dispatch waits for a local module to start. A remote module gets as long to come back.
async fn deliver(
    module: &Module,
    request: &Request<'_>,
    state: &DispatchState,
    max_answer_size: usize,
) -> Result<Delivery, CallError> {
    let give_up = Instant::now() + module.spec().timeouts.start;
    let is_unreachable = |error: &CallError| {
        error.code == code::MODULE_UNAVAILABLE && !module.view().serving.is_empty()
    };
    let mut failures = 0;
    loop {
        failures += 1;
        let pause = RECONNECT_BACKOFF.delay(failures);
        match dispatch(module, request, state, max_answer_size).await {
            Err(error) if is_unreachable(&error) && Instant::now() + pause < give_up => {}
            outcome => return outcome,
        }
        sleep(pause).await;
    }
}

/// Writes the trait methods whose argument is the params of the module's method.
macro_rules! forward {
    ($($name:ident($params:ty) -> $output:ty;)*) => {$(
        fn $name(&self, params: $params) -> Outcome<'_, $output> {
            self.typed(params)
        }
    )*};
}

impl Limiter for ModuleSlot {
    forward! {
        acquire(Acquire) -> Grant;
        release(Release) -> ();
        throttle(Throttle) -> ();
    }

    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        self.typed(OpenLimiter { settings })
    }
}

impl Files for ModuleSlot {
    forward! {
        put(PutFile) -> FileRef;
        owns(OwnsFile) -> bool;
        open(OpenFile) -> OpenedFile;
        read_range(ReadRange) -> FileRange;
        list_files(ListFiles) -> FilePage;
        delete_file(DeleteFile) -> bool;
        begin_draft(BeginDraft) -> String;
        write_draft(WriteDraft) -> ();
        finish_drafts(FinishDrafts) -> Vec<FileRef>;
        sweep_drafts(SweepDrafts) -> u64;
    }
}

impl LoopGuard for ModuleSlot {
    forward! {
        record_write(RecordWrite) -> ();
        is_echo(IsEcho) -> Echo;
    }

    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        self.typed(OpenGuard { settings })
    }

    fn judges_echoes(&self) -> bool {
        self.module.manifest().is_none_or(|manifest| manifest.offers(IsEcho::NAME))
    }
}

impl Waker for ModuleSlot {
    forward! {
        now(WakeNow) -> ();
        at(WakeAt) -> ();
    }
}

impl Store for ModuleSlot {
    forward! {
        open(OpenStore) -> OpenedStore;
        commit(Commit) -> Committed;
        claim(Claim) -> Claimed;
        settle(Settle) -> u64;
        move_items(Move) -> u64;
        list(ListItems) -> Vec<Item>;
        sweep(Sweep) -> Swept;
        watch(Watch) -> QueueChanges;
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        Box::pin(async move {
            self.call(call.method(), &call, DispatchState::default(), |raw| {
                call.op.read_answer(raw)
            })
            .await
        })
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.typed(Count {})
    }

    fn is_shared(&self) -> bool {
        self.module.manifest().is_some_and(|manifest| manifest.offers(Watch::NAME))
    }
}
