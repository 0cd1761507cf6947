//! Serves a slot's trait over the wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lf_protocol::Slot;
use lf_protocol::slots::queue::{Claim, Commit, Count, ListItems, Move, Settle, Sweep, Watch};
use lf_protocol::slots::{
    Acquire, Files, IsEcho, KvCall, Limiter, LoopGuard, OpenFile, OpenGuard, OpenLimiter,
    OpenStore, Outcome, OwnsFile, PutFile, RecordWrite, Release, STORE_VERSION, Settings, Store,
    Throttle, required_methods,
};
use serde_json::value::RawValue;

use crate::{Ctx, Module, Result};

impl Module {
    /// A module that fills the `limiter` slot.
    ///
    /// A request that comes before any `limiter.open`, as after a restart, opens with its own settings.
    pub fn limiter(name: &str, limiter: Arc<dyn Limiter>) -> Self {
        let served = Served::new(limiter, |limiter, settings| limiter.open(settings));
        Self::core(name, Slot::Limiter)
            .on(served.handler(|served, _, OpenLimiter { settings }| async move {
                served.opening(served.slot.open(settings)).await
            }))
            .on(served.handler(|served, ctx, request: Acquire| async move {
                Ok(served.opened(&ctx).await?.acquire(request).await?)
            }))
            .on(served.handler(|served, ctx, request: Release| async move {
                Ok(served.opened(&ctx).await?.release(request).await?)
            }))
            .on(served.handler(|served, ctx, request: Throttle| async move {
                Ok(served.opened(&ctx).await?.throttle(request).await?)
            }))
    }

    /// A module that fills the `store` slot.
    ///
    /// A request that comes before any `store.open`, as after a restart, opens with its own settings.
    pub fn store(name: &str, store: Arc<dyn Store>) -> Self {
        let served = Served::new(store, |store, settings| {
            let opening = store.open(OpenStore { settings, store_version: STORE_VERSION });
            Box::pin(async { opening.await.map(drop) })
        });
        let module = Self::core(name, Slot::Store).on(served.handler(
            |served, _, request: OpenStore| async move {
                served.opening(served.slot.open(request)).await
            },
        ));
        let module = module
            .on(served.handler(|served, ctx, request: Commit| async move {
                Ok(served.opened(&ctx).await?.commit(request).await?)
            }))
            .on(served.handler(|served, ctx, request: Claim| async move {
                Ok(served.opened(&ctx).await?.claim(request).await?)
            }))
            .on(served.handler(|served, ctx, request: Settle| async move {
                Ok(served.opened(&ctx).await?.settle(request).await?)
            }))
            .on(served.handler(|served, ctx, request: Move| async move {
                Ok(served.opened(&ctx).await?.move_items(request).await?)
            }))
            .on(served.handler(|served, ctx, request: ListItems| async move {
                Ok(served.opened(&ctx).await?.list(request).await?)
            }))
            .on(served.handler(|served, ctx, Count {}| async move {
                Ok(served.opened(&ctx).await?.count().await?)
            }))
            .on(served.handler(|served, ctx, request: Sweep| async move {
                Ok(served.opened(&ctx).await?.sweep(request).await?)
            }));
        let module = match served.slot.is_shared() {
            true => module.on(served.handler(|served, ctx, request: Watch| async move {
                Ok(served.opened(&ctx).await?.watch(request).await?)
            })),
            false => module,
        };
        let kv = required_methods(Slot::Store).iter().filter(|method| method.starts_with("kv."));
        kv.fold(module, |module, &method| {
            let handler = served.handler(move |served, ctx, params: Box<RawValue>| async move {
                let call = KvCall::parse(method, &params).map_err(|why| why.refusing(method))?;
                Ok(served.opened(&ctx).await?.kv(call).await?)
            });
            module.method(method, handler)
        })
    }

    /// A module that fills the `files` slot.
    pub fn files(name: &str, files: Arc<dyn Files>) -> Self {
        let served = Served::new(files, |_, _| Box::pin(async { Ok(()) }));
        Self::core(name, Slot::Files)
            .on(served.handler(|served, _, request: PutFile| async move {
                Ok(served.slot.put(request).await?)
            }))
            .on(served.handler(|served, _, request: OwnsFile| async move {
                Ok(served.slot.owns(request).await?)
            }))
            .on(served.handler(|served, _, request: OpenFile| async move {
                Ok(served.slot.open(request).await?)
            }))
    }

    /// A module that fills the `loopGuard` slot.
    ///
    /// A request that comes before any `guard.open`, as after a restart, opens with its own settings.
    pub fn loop_guard(name: &str, guard: Arc<dyn LoopGuard>) -> Self {
        let served = Served::new(guard, |guard, settings| guard.open(settings));
        Self::core(name, Slot::LoopGuard)
            .on(served.handler(|served, _, OpenGuard { settings }| async move {
                served.opening(served.slot.open(settings)).await
            }))
            .on(served.handler(|served, ctx, request: RecordWrite| async move {
                Ok(served.opened(&ctx).await?.record_write(request).await?)
            }))
            .on(served.handler(|served, ctx, request: IsEcho| async move {
                Ok(served.opened(&ctx).await?.is_echo(request).await?)
            }))
    }
}

/// A slot, and whether it has been opened in this process.
struct Served<S: ?Sized> {
    slot: Arc<S>,
    open: fn(&S, Settings) -> Outcome<'_, ()>,
    is_open: AtomicBool,
}

impl<S: ?Sized> Served<S> {
    fn new(slot: Arc<S>, open: fn(&S, Settings) -> Outcome<'_, ()>) -> Arc<Self> {
        Arc::new(Self { slot, open, is_open: AtomicBool::new(false) })
    }

    /// Gives each run of a handler its own reference to the slot.
    fn handler<P, F, H: Fn(Arc<Self>, Ctx, P) -> F>(
        self: &Arc<Self>,
        handler: H,
    ) -> impl Fn(Ctx, P) -> F + use<S, P, F, H> {
        let served = Arc::clone(self);
        move |ctx, params| handler(Arc::clone(&served), ctx, params)
    }

    async fn opening<T>(&self, open: Outcome<'_, T>) -> Result<T> {
        let opened = open.await?;
        self.is_open.store(true, Ordering::Release);
        Ok(opened)
    }

    /// Requests that arrive together may each open the slot, which its contract makes harmless.
    async fn opened(&self, ctx: &Ctx) -> Result<&S> {
        if !self.is_open.load(Ordering::Acquire) {
            self.opening((self.open)(&self.slot, ctx.settings().clone())).await?;
        }
        Ok(&self.slot)
    }
}
