//! A module as its author declares it.

use std::any::TypeId;
use std::future::ready;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lf_protocol::methods::{
    AwaitKeys, GetManifest, InvokeAction, InvokePlugin, Method, PluginOutput, Poll, PollEdge,
    RefreshEventSubscription,
};
use lf_protocol::slots::{Files, Limiter, LoopGuard, Secrets, Store, Waker};
use lf_protocol::{Kind, Manifest, Plugin, Slot};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dispatch::Polls;
use crate::handler::{Handler, erase};
use crate::host::{Host, RealHost};
use crate::{Ctx, Result, Service, Spec, StartError, dispatch, serve, slots};

/// A module's declarations and handlers.
///
/// Handlers share one thread, so give blocking work to `tokio::task::spawn_blocking`. A handler
/// runs to its end even if its caller hangs up.
///
/// ```
/// use lf_kit::Module;
/// use lf_kit::methods::{Describe, Events, Poll};
/// use lf_kit::protocol::PollSchedule;
/// use std::time::Duration;
///
/// let module = Module::adapter("feed")
///     .declare(|manifest| manifest.poll = Some(PollSchedule { interval: Duration::from_secs(300) }))
///     .on(|_ctx, _: Describe| async { Ok(None) })
///     .on(|_ctx, p: Poll| async { Ok(Events { checkpoint: p.checkpoint, ..Events::default() }) });
/// # module.into_service().unwrap();
/// ```
#[must_use]
pub struct Module {
    manifest: Manifest,
    handlers: Vec<(String, Handler)>,
    plugins: Vec<(Plugin, Handler)>,
    actions: Vec<(String, Handler)>,
    polls: Polls,
    health: HealthCheck,
}

type HealthCheck = Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

impl Module {
    /// An adapter, whose install must be named `adapter_type`.
    pub fn adapter(adapter_type: &str) -> Self {
        Self::new(Kind::Adapter)
            .declare(|manifest| manifest.adapter_type = Some(adapter_type.into()))
    }

    /// A package of plugins, known by the tag `package`.
    pub fn plugins(adapter_type: &str, package: &str) -> Self {
        Self::adapter(adapter_type)
            .package(package)
            .declare(|manifest| manifest.kind = Some(Kind::Plugin))
    }

    /// A module that fills one of the host's slots.
    pub fn core(name: &str, slot: Slot) -> Self {
        Self::new(Kind::Core).declare(|manifest| {
            manifest.name = Some(name.into());
            manifest.slot = Some(slot);
        })
    }

    /// A module that fills the `limiter` slot.
    ///
    /// A request that comes before any `limiter.open`, as after a restart, opens the slot with the
    /// request's own settings.
    pub fn limiter(name: &str, limiter: Arc<dyn Limiter>) -> Self {
        Self { handlers: slots::limiter(limiter), ..Self::core(name, Slot::Limiter) }
    }

    /// A module that fills the `store` slot.
    ///
    /// A request that comes before any `store.open`, as after a restart, opens the slot with the
    /// request's own settings.
    pub fn store(name: &str, store: Arc<dyn Store>) -> Self {
        Self { handlers: slots::store(store), ..Self::core(name, Slot::Store) }
    }

    /// A module that fills the `files` slot.
    pub fn files(name: &str, files: Arc<dyn Files>) -> Self {
        Self { handlers: slots::files(files), ..Self::core(name, Slot::Files) }
    }

    /// A module that fills the `loopGuard` slot.
    ///
    /// A request that comes before any `guard.open`, as after a restart, opens the slot with the
    /// request's own settings.
    pub fn loop_guard(name: &str, guard: Arc<dyn LoopGuard>) -> Self {
        Self { handlers: slots::loop_guard(guard), ..Self::core(name, Slot::LoopGuard) }
    }

    /// A module that fills the `secrets` slot. The first request opens it, with its settings.
    pub fn secrets(name: &str, secrets: Arc<dyn Secrets>) -> Self {
        Self { handlers: slots::secrets(secrets), ..Self::core(name, Slot::Secrets) }
    }

    /// A module that fills the `wake` slot. The first request opens it, with its settings.
    pub fn wake(name: &str, waker: Arc<dyn Waker>) -> Self {
        Self { handlers: slots::wake(waker), ..Self::core(name, Slot::Wake) }
    }

    fn new(kind: Kind) -> Self {
        let manifest = Manifest { kind: Some(kind), ..Manifest::default() };
        Self {
            manifest,
            handlers: Vec::new(),
            plugins: Vec::new(),
            actions: Vec::new(),
            polls: Polls::default(),
            health: Box::new(|| ready(Ok(())).boxed()),
        }
    }

    /// Sets the name that people see, and a sentence or two about the module.
    pub fn about(self, display_name: &str, description: &str) -> Self {
        self.declare(|manifest| {
            manifest.display_name = Some(display_name.into());
            manifest.description = Some(description.into());
        })
    }

    /// Names the package of an adapter that also has plugins.
    pub fn package(self, tag: &str) -> Self {
        self.declare(|manifest| manifest.plugins.get_or_insert_default().package = tag.into())
    }

    /// Makes any other declaration. `methods` and the list of plugins are derived from the
    /// handlers, whatever `edit` puts there.
    pub fn declare(mut self, edit: impl FnOnce(&mut Manifest)) -> Self {
        edit(&mut self.manifest);
        self
    }

    /// Handles the protocol method whose params are `M`. [`Poll`] and [`PollEdge`] may each have a
    /// handler: a `poll` that names an `edge` goes to the second.
    pub fn on<M, F>(mut self, handler: impl Fn(Ctx, M) -> F + Send + Sync + 'static) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Output>> + Send + 'static,
    {
        let polls = match TypeId::of::<M>() {
            id if id == TypeId::of::<Poll>() => &mut self.polls.of_events,
            id if id == TypeId::of::<PollEdge>() => &mut self.polls.of_edges,
            _ => return self.method(M::NAME, handler),
        };
        polls.push(erase(None, handler));
        self
    }

    /// Handles any method, with types of your own. `Box<RawValue>` passes JSON through untouched.
    pub fn method<P, R, F>(
        mut self,
        name: &str,
        handler: impl Fn(Ctx, P) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned,
        R: Serialize,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        self.handlers.push((name.into(), erase(None, handler)));
        self
    }

    /// Adds a plugin, whose arguments are read as `A`.
    pub fn plugin<A, F>(
        mut self,
        spec: Spec,
        handler: impl Fn(Ctx, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<PluginOutput>> + Send + 'static,
    {
        self.plugins.push((spec.0, erase(Some("config"), handler)));
        self
    }

    /// Handles an action of the module's connector manifest, whose input is read as `I`. An
    /// [`Error::new`](crate::Error::new) gives the connector code, and its `data` the details.
    pub fn action<I, O, F>(
        mut self,
        name: &str,
        handler: impl Fn(Ctx, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        self.actions.push((name.into(), erase(Some("input"), handler)));
        self
    }

    /// Has `manifest` fail whenever `check` does. A host probes with that method, so it then
    /// restarts a module that runs but has lost something that it needs.
    pub fn health<F>(self, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { health: Box::new(move || check().boxed()), ..self }
    }

    /// Completes the manifest and checks it, to answer calls without serving them.
    pub fn into_service(self) -> Result<Service, StartError> {
        self.under(Arc::new(RealHost::default())).map(|(service, _)| service)
    }

    /// Gives the service whose calls reach `host`, and its completed manifest.
    pub(crate) fn under(self, host: Arc<dyn Host>) -> Result<(Service, Manifest), StartError> {
        let Self { mut manifest, mut handlers, plugins, actions, polls, health } = self;
        if let Some(handler) = polls.into_handler(manifest.poll.is_some())? {
            handlers.push((Poll::NAME.into(), handler));
        }
        if !actions.is_empty() {
            handlers.push((InvokeAction::NAME.into(), dispatch::actions(actions)?));
        }
        if !plugins.is_empty() {
            let declared = plugins.iter().map(|(plugin, _)| plugin.clone()).collect();
            manifest.plugins.get_or_insert_default().plugins = declared;
            handlers.push((InvokePlugin::NAME.into(), dispatch::plugins(plugins)));
        }
        manifest.methods = vec![GetManifest::NAME.into()];
        manifest.methods.extend(handlers.iter().map(|(name, _)| name.clone()));
        manifest.protocol_minor = manifest.protocol_minor.max(needed_minor(&manifest));
        manifest.check()?;

        let answer = manifest.clone();
        let get_manifest = erase(None, move |_, _: GetManifest| {
            let answer = answer.clone();
            health().map(|checked| checked.map(|()| answer))
        });
        handlers.push((GetManifest::NAME.into(), get_manifest));
        Ok((Service::new(&manifest, handlers, host)?, manifest))
    }

    /// Serves the module until it is told to stop, on a runtime of its own: call it from a plain
    /// `main`. If it cannot start, it says why on stderr and gives a failure.
    ///
    /// | Variable | Effect |
    /// |---|---|
    /// | `MODULE_SOCKET` | The socket to bind |
    /// | `PORT` | Without a socket, the loopback port; 0 or unset picks one |
    /// | `MODULE_TOKEN` | The bearer that every request must carry |
    /// | `LF_KV_URL` | The door behind [`Ctx::kv`]. The host's other doors are beside it |
    /// | `LF_HOST_URL` | The host, if `LF_KV_URL` is not one of its doors |
    /// | `LF_HOST_TOKEN` | The bearer to give at the doors |
    /// | `LF_BROWSER_URL`, `LF_BROWSER_TOKEN` | The address and the bearer behind [`Ctx::browser`] |
    /// | `LF_EXIT_WITH_PARENT=1` | The process exits at once when its stdin closes |
    ///
    /// SIGTERM and SIGINT let the calls in flight finish. A second signal does not.
    pub fn run(self) -> ExitCode {
        match self.into_service().and_then(serve::run) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                let _ = writeln!(io::stderr(), "error: {error}");
                ExitCode::FAILURE
            }
        }
    }

    /// As [`run`](Self::run), on your own runtime, for a module that has work to do before it can
    /// declare itself. When `until` ends, the module stops as it does on SIGTERM.
    pub async fn serve(self, until: impl Future<Output = ()> + Send) -> Result<(), StartError> {
        serve::serve(self.into_service()?, until.boxed()).await
    }
}

/// The first minor whose hosts do all that the manifest relies on. An older host then refuses the
/// module, where it would otherwise never poll, redact, match or renew.
fn needed_minor(manifest: &Manifest) -> u32 {
    let lists = |method: &str| manifest.methods.iter().any(|listed| listed == method);
    let trims_requests = (manifest.inbound.iter())
        .any(|inbound| inbound.capture_headers.is_some() || !inbound.redact_fields.is_empty());
    if trims_requests || (lists(Poll::NAME) && manifest.poll.is_none()) {
        6
    } else if lists(AwaitKeys::NAME) {
        5
    } else if lists(RefreshEventSubscription::NAME) {
        4
    } else {
        0
    }
}
