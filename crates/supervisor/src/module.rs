//! The handle through which everything else sees and commands a module.

use std::sync::Arc;

use lf_api::status::{LastExit, State};
use lf_config::{ModuleSpec, Source};
use lf_protocol::{Manifest, display_duration};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::owner::{Command, Message, Owner};
use super::{Instance, Lease, Supervisor};

const INBOX: usize = 32;

/// A module as its owner last described it.
pub struct View {
    pub spec: Arc<ModuleSpec>,
    pub state: State,
    /// The last that was read, which outlasts the copy that gave it.
    pub manifest: Option<Arc<Manifest>>,
    pub serving: Vec<Arc<Instance>>,
    pub pids: Vec<u32>,
    pub restarts: u64,
    /// The last thing that went wrong, until it is mended.
    pub error: Option<String>,
    pub last_exit: Option<LastExit>,
    pub(super) on_demand: bool,
    pub(super) proven: bool,
}

/// A module could not do what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("module `{module}` {why}")]
pub struct ModuleError {
    module: String,
    why: String,
}

/// Dropping a command's future does not take the command back. Dropping the module kills it.
pub struct Module {
    name: String,
    inbox: mpsc::Sender<Message>,
    view: watch::Sender<View>,
    _owner: AbortOnDropHandle<()>,
}

impl Module {
    pub(super) fn new(spec: Arc<ModuleSpec>, supervisor: Arc<Supervisor>) -> Self {
        let name = spec.name.clone();
        let (inbox, messages) = mpsc::channel(INBOX);
        let (manifest, serving, pids, restarts, error, last_exit, on_demand, proven) =
            Default::default();
        let view = View {
            spec,
            state: State::Stopped,
            manifest,
            serving,
            pids,
            restarts,
            error,
            last_exit,
            on_demand,
            proven,
        };
        let view = watch::Sender::new(view);
        let _owner = AbortOnDropHandle::new(tokio::spawn(
            Owner::new(supervisor, inbox.clone(), view.clone()).run(messages),
        ));
        Self { name, inbox, view, _owner }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Holds a lock: read it and let go.
    pub fn view(&self) -> watch::Ref<'_, View> {
        self.view.borrow()
    }

    /// Resolves once the view has changed since this call, or the module has gone.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut view = self.view.subscribe();
        async move { view.changed().await.unwrap_or(()) }
    }

    pub fn manifest(&self) -> Option<Arc<Manifest>> {
        self.view().manifest.clone()
    }

    pub fn spec(&self) -> Arc<ModuleSpec> {
        Arc::clone(&self.view().spec)
    }

    /// As [`start`](Self::start), but leaves a lazy module for its first call to start.
    pub async fn boot(&self) -> Result<(), ModuleError> {
        self.command(Command::Boot).await
    }

    /// Returns when the module is ready, or when this attempt has failed. Attempts go on.
    pub async fn start(&self) -> Result<(), ModuleError> {
        self.command(Command::Start).await
    }

    /// Returns when no process is left. Calls in flight have `drainTimeout` from `since`.
    pub async fn stop(&self, since: Instant) -> Result<(), ModuleError> {
        self.command(Command::Stop { since }).await
    }

    /// As [`stop`](Self::stop), but for good: a start that comes meanwhile or later is refused.
    pub async fn stop_permanently(&self) {
        let _ = self.command(Command::Remove).await;
    }

    /// Returns when new copies take all calls and the old ones have gone. On an error the old ones
    /// serve on.
    pub async fn restart(&self) -> Result<(), ModuleError> {
        self.command(Command::Restart).await
    }

    /// Goes by `spec` from now on. If the module runs, returns when copies of `spec` take all
    /// calls; on an error the old ones serve on, and the old spec stands.
    pub async fn amend(&self, spec: Arc<ModuleSpec>) -> Result<(), ModuleError> {
        self.command(Command::Amend(spec)).await
    }

    /// Returns when replaced copies have gone, or something else has befallen the module.
    pub async fn settled(&self) {
        let _ = self.command(Command::Settle).await;
    }

    /// Holds the least busy copy for one call, waiting up to `startTimeout` for there to be one.
    pub async fn lease(&self) -> Result<Lease, ModuleError> {
        // Taken under the view's lock, so that a copy which has left the view gains no more.
        let lease = |view: &View| view.least_busy().map(Lease::new);
        let at_once = lease(&self.view());
        match at_once {
            Some(lease) => Ok(lease),
            None => Box::pin(self.await_copy(lease)).await,
        }
    }

    /// Holds every copy that serves now.
    pub fn lease_all(&self) -> Vec<Lease> {
        self.view().serving.iter().map(Lease::new).collect()
    }

    /// Waits as a call would, but holds nothing.
    pub async fn ready(&self) -> Result<Arc<Instance>, ModuleError> {
        let instance = |view: &View| view.least_busy().cloned();
        let at_once = instance(&self.view());
        match at_once {
            Some(instance) => Ok(instance),
            None => Box::pin(self.await_copy(instance)).await,
        }
    }

    /// Returns once there is no use in waiting for the module.
    pub async fn refusing(&self) -> ModuleError {
        let mut view = self.view.subscribe();
        let refusal = view.wait_for(|view| view.refusal().is_some()).await;
        self.error(refusal.ok().and_then(|view| view.refusal()).unwrap_or_default())
    }

    /// Waits until the module is ready, for however long and through whatever failures.
    pub(super) async fn recovered(&self) {
        let _ = self
            .view
            .subscribe()
            .wait_for(|view| view.state == State::Ready || view.on_demand)
            .await;
    }

    async fn await_copy<T>(&self, take: impl Fn(&View) -> Option<T>) -> Result<T, ModuleError> {
        let (spec, state) = (self.spec(), self.view().state);
        // Asking a remote module again costs no more than the call, so no call waits out its pause.
        if state == State::Backoff && matches!(spec.source, Source::Remote { .. }) {
            self.start().await?;
        }
        let (mut view, mut taken) = (self.view.subscribe(), None);
        let decided = async {
            loop {
                let (is_hopeless, is_idle) = {
                    let view = view.borrow_and_update();
                    taken = take(&view);
                    (view.refusal().is_some(), view.on_demand)
                };
                if taken.is_some() || is_hopeless {
                    break;
                }
                if is_idle {
                    let _ = self.inbox.send(Message::Demand).await;
                }
                let _ = view.changed().await;
            }
        };
        drop(timeout(spec.timeouts.start, decided).await);
        taken.ok_or_else(|| {
            let view = self.view();
            self.error(view.refusal().unwrap_or_else(|| {
                let cause =
                    view.error.as_ref().map(|error| format!(": it {error}")).unwrap_or_default();
                format!(
                    "was not ready within {} (startTimeout){cause}",
                    display_duration(spec.timeouts.start)
                )
            }))
        })
    }

    async fn command(&self, command: Command) -> Result<(), ModuleError> {
        let (done, outcome) = oneshot::channel();
        // If the owner has gone, `done` is dropped and the error below says so.
        let _ = self.inbox.send(Message::Command(command, done)).await;
        outcome
            .await
            .unwrap_or_else(|_| Err("is no longer supervised".into()))
            .map_err(|why| self.error(why))
    }

    fn error(&self, why: String) -> ModuleError {
        ModuleError { module: self.name.clone(), why }
    }
}

impl View {
    fn least_busy(&self) -> Option<&Arc<Instance>> {
        self.serving.iter().filter(|it| it.is_reachable()).min_by_key(|it| it.traffic.in_flight())
    }

    /// Why there is no use in waiting for a copy.
    fn refusal(&self) -> Option<String> {
        match self.state {
            State::Stopping if self.on_demand => None,
            State::Stopping | State::Stopped => {
                Some(format!("is stopped; run `lf start {}`", self.spec.name))
            }
            State::Failed => Some(format!(
                "has failed; run `lf start {}`. It {}",
                self.spec.name,
                self.error.as_deref().unwrap_or("crashed")
            )),
            State::Starting | State::Backoff => self.error.clone().filter(|_| !self.proven),
            State::Ready | State::Idle => None,
        }
    }
}
