//! The handlers that serve a slot's trait over the wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lf_protocol::Slot;
use lf_protocol::methods::Method;
use lf_protocol::slots::queue::Count;
use lf_protocol::slots::{
    Files, KvCall, Limiter, LoopGuard, OpenGuard, OpenLimiter, OpenStore, Outcome, STORE_VERSION,
    Secrets, Settings, Store, Waker, required_methods,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::handler::{Handler, erase};
use crate::{Ctx, Result};

pub(crate) fn limiter(limiter: Arc<dyn Limiter>) -> Vec<(String, Handler)> {
    Routes::new(limiter, Limiter::open)
        .on_open(|limiter, OpenLimiter { settings }| limiter.open(settings))
        .on(Limiter::acquire)
        .on(Limiter::release)
        .on(Limiter::throttle)
        .handlers
}

pub(crate) fn store(store: Arc<dyn Store>) -> Vec<(String, Handler)> {
    let is_shared = store.is_shared();
    let mut routes = Routes::new(store, |store, settings| {
        let opening = store.open(OpenStore { settings, store_version: STORE_VERSION });
        Box::pin(async { opening.await.map(drop) })
    })
    .on_open(Store::open)
    .on(Store::commit)
    .on(Store::claim)
    .on(Store::settle)
    .on(Store::move_items)
    .on(Store::list)
    .on(|store, Count {}| store.count())
    .on(Store::sweep);
    if is_shared {
        routes = routes.on(Store::watch);
    }
    for &method in required_methods(Slot::Store).iter().filter(|name| name.starts_with("kv.")) {
        routes = routes.route(method, move |lazy, ctx, params: Box<RawValue>| async move {
            let call = KvCall::parse(method, &params).map_err(|why| why.refusing(method))?;
            Ok(lazy.get(&ctx).await?.kv(call).await?)
        });
    }
    routes.handlers
}

pub(crate) fn files(files: Arc<dyn Files>) -> Vec<(String, Handler)> {
    let mut routes = Routes::new(Arc::clone(&files), |_, _| Box::pin(async { Ok(()) }))
        .on(Files::put)
        .on(Files::owns)
        .on(Files::open)
        .on(Files::read_range)
        .on(Files::list_files)
        .on(Files::delete_file)
        .on(Files::begin_draft)
        .on(Files::write_draft)
        .on(Files::finish_drafts)
        .on(Files::sweep_drafts);
    let offered = [required_methods(Slot::Files), files.optional_methods()].concat();
    routes.handlers.retain(|(name, _)| offered.contains(&name.as_str()));
    routes.handlers
}

pub(crate) fn loop_guard(guard: Arc<dyn LoopGuard>) -> Vec<(String, Handler)> {
    let judges_echoes = guard.judges_echoes();
    let routes = Routes::new(guard, LoopGuard::open)
        .on_open(|guard, OpenGuard { settings }| guard.open(settings))
        .on(LoopGuard::record_write);
    if judges_echoes { routes.on(LoopGuard::is_echo).handlers } else { routes.handlers }
}

pub(crate) fn secrets(secrets: Arc<dyn Secrets>) -> Vec<(String, Handler)> {
    Routes::new(secrets, Secrets::open)
        .on(Secrets::resolve)
        .on(Secrets::list)
        .on(Secrets::write_back)
        .on(Secrets::lock)
        .on(Secrets::unlock)
        .on(Secrets::create)
        .on(Secrets::replace)
        .on(Secrets::delete)
        .on(Secrets::assert_writable)
        .handlers
}

pub(crate) fn wake(waker: Arc<dyn Waker>) -> Vec<(String, Handler)> {
    Routes::new(waker, Waker::open).on(Waker::now).on(Waker::at).handlers
}

/// A method of the slot `S`, which takes `P` and gives `R`.
type SlotMethod<S, P, R> = fn(&S, P) -> Outcome<'_, R>;

struct Routes<S: ?Sized> {
    lazy: Arc<LazySlot<S>>,
    handlers: Vec<(String, Handler)>,
}

impl<S: ?Sized + Send + Sync + 'static> Routes<S> {
    fn new(slot: Arc<S>, open: SlotMethod<S, Settings, ()>) -> Self {
        let lazy = Arc::new(LazySlot { slot, open, is_open: AtomicBool::new(false) });
        Self { lazy, handlers: Vec::new() }
    }

    /// Serves the method by which a host opens the slot.
    fn on_open<M: Method + Send + 'static>(self, open: SlotMethod<S, M, M::Output>) -> Self {
        self.route(M::NAME, move |lazy, _, args| async move { lazy.open_with(open, args).await })
    }

    /// Serves a method that needs the slot to be open.
    fn on<M: Method + Send + 'static>(self, method: SlotMethod<S, M, M::Output>) -> Self {
        self.route(M::NAME, move |lazy, ctx, params| async move {
            Ok(method(lazy.get(&ctx).await?, params).await?)
        })
    }

    fn route<P: DeserializeOwned, R: Serialize, F: Future<Output = Result<R>> + Send + 'static>(
        mut self,
        name: &str,
        handler: impl Fn(Arc<LazySlot<S>>, Ctx, P) -> F + Send + Sync + 'static,
    ) -> Self {
        let lazy = Arc::clone(&self.lazy);
        let handler = erase(None, move |ctx, params| handler(Arc::clone(&lazy), ctx, params));
        self.handlers.push((name.into(), handler));
        self
    }
}

/// A slot that the first request opens, if the host has not opened it in this process.
struct LazySlot<S: ?Sized> {
    slot: Arc<S>,
    open: SlotMethod<S, Settings, ()>,
    is_open: AtomicBool,
}

impl<S: ?Sized> LazySlot<S> {
    async fn open_with<P, R>(&self, open: SlotMethod<S, P, R>, params: P) -> Result<R> {
        let opened = open(&self.slot, params).await?;
        self.is_open.store(true, Ordering::Release);
        Ok(opened)
    }

    /// Requests that arrive together may each open the slot, which its contract makes harmless.
    async fn get(&self, ctx: &Ctx) -> Result<&S> {
        if !self.is_open.load(Ordering::Acquire) {
            self.open_with(self.open, ctx.settings().clone()).await?;
        }
        Ok(&self.slot)
    }
}
