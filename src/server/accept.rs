//! Accepts connections, and runs each until it ends, has to give way, or is parked.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lf_supervisor::sys;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::admission::{Admission, Place};
use super::connection::{Connection, Ending};
use super::load::Load;
use super::phase::Phase;
use super::router::Routes;
use super::socket::{Listener, Socket};
use super::threads::Placement;

/// A listener that is out of descriptors stays readable, and would spin.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long the last answers may take to be written, once serving is to end.
pub const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves one set of routes, on any number of listeners that go through their phases together.
#[derive(Clone)]
pub struct Serving {
    routes: Arc<Routes>,
    admission: Arc<Admission>,
    load: Arc<Load>,
    state: Arc<State>,
}

struct State {
    phase: watch::Sender<Phase>,
    /// Counts the connections that may still serve any route.
    unrestricted: TaskTracker,
    /// Counts those too that may serve only the doors.
    all: TaskTracker,
    parked: Mutex<Vec<OwnedFd>>,
}

/// One connection's part in the two counts of [`State`].
struct Tokens {
    unrestricted: Option<TaskTrackerToken>,
    _all: TaskTrackerToken,
}

impl State {
    fn new(phase: Phase) -> Arc<Self> {
        let (unrestricted, all) = (TaskTracker::new(), TaskTracker::new());
        // A closed tracker still counts, and can be waited for.
        unrestricted.close();
        all.close();
        Arc::new(Self {
            phase: watch::Sender::new(phase),
            unrestricted,
            all,
            parked: Mutex::default(),
        })
    }
}

impl Serving {
    pub fn new(routes: Routes) -> Self {
        Self {
            routes: Arc::new(routes),
            admission: Arc::default(),
            load: Arc::default(),
            state: State::new(Phase::Open),
        }
    }

    /// Serves these routes under the same cap on connections as `self`, in phases of its own.
    pub fn beside(&self, routes: &Arc<Routes>, phase: Phase) -> Self {
        Self { routes: Arc::clone(routes), state: State::new(phase), ..self.clone() }
    }

    /// Does nothing if `phase` has been reached already.
    pub fn enter(&self, phase: Phase) {
        self.state.phase.send_if_modified(|current| {
            let is_later = phase > *current;
            if is_later {
                *current = phase;
            }
            is_later
        });
    }

    pub fn is_open(&self) -> bool {
        *self.state.phase.borrow() == Phase::Open
    }

    /// Returns when no connection is left that may serve more than the doors.
    pub async fn restricted(&self) {
        self.state.unrestricted.wait().await;
    }

    /// Returns when no connection is left that may serve anything.
    pub async fn idle(&self) {
        self.state.all.wait().await;
    }

    /// Lets each connection write the answer that it is working on, and read no further request.
    pub async fn finish(&self) {
        self.enter(Phase::Finishing);
        let _ = timeout(FINISH_TIMEOUT, self.idle()).await;
    }

    pub fn take_parked(&self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.state.parked.lock())
    }

    pub fn spawn(&self, listener: impl Into<Arc<Listener>>) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.clone().run(listener.into())))
    }

    async fn run(self, listener: Arc<Listener>) {
        let (mut connections, places) = (JoinSet::new(), Arc::new(()));
        let (mut phases, mut failing) = (self.state.phase.subscribe(), false);
        let is_new = !matches!(*listener, Listener::Parked(_));
        loop {
            let phase = *phases.borrow_and_update();
            let accepted = tokio::select! {
                biased;
                Ok(()) = phases.changed() => continue,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept(), if self.accepts(&listener, phase) => accepted,
            };
            let was_failing = std::mem::replace(&mut failing, accepted.is_err());
            match accepted {
                Ok(accepted) => {
                    let unrestricted =
                        (phase == Phase::Open).then(|| self.state.unrestricted.token());
                    let tokens = Tokens { unrestricted, _all: self.state.all.token() };
                    // Further clients wait in the backlog meanwhile.
                    let place = self.admission.admit(&places).await;
                    connections
                        .spawn(self.clone().serve_until_evicted(accepted, is_new, place, tokens));
                }
                Err(_) if was_failing => sleep(ACCEPT_RETRY_INTERVAL).await,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}{}", sys::advice(&error));
                    sleep(ACCEPT_RETRY_INTERVAL).await;
                }
            }
        }
    }

    fn accepts(&self, listener: &Listener, phase: Phase) -> bool {
        match phase {
            Phase::Open => true,
            // A connection that turns out not to be for a door must be one that can be parked.
            Phase::DoorsOnly => {
                listener.is_plain_tcp()
                    && self.admission.has_room_beside(self.state.parked.lock().len())
            }
            Phase::Held | Phase::Parking | Phase::Draining | Phase::Finishing => false,
        }
    }

    fn serve_until_evicted(
        self,
        (socket, tls): (Socket, Option<TlsAcceptor>),
        is_new: bool,
        place: Place,
        tokens: Tokens,
    ) -> impl Future<Output = ()> {
        let placement = Arc::new(Placement::default());
        Arc::clone(&placement).run(async move {
            let Self { routes, admission, load, state } = &self;
            let (activity, placement, phase) = (&place.activity, &*placement, &state.phase);
            let serving = async {
                let Some(socket) = socket.secure(tls).await else { return };
                if is_new {
                    activity.expect_head();
                }
                let can_be_parked = socket.can_be_parked();
                let connection = Connection {
                    routes,
                    admission,
                    load,
                    phase,
                    activity,
                    placement,
                    can_be_parked,
                };
                self.serve(connection, socket, tokens).await;
            };
            tokio::select! {
                biased;
                () = serving => {}
                () = place.evicted() => {}
            }
        })
    }

    async fn serve(&self, connection: Connection<'_>, mut socket: Socket, mut tokens: Tokens) {
        let ending = loop {
            if tokens.unrestricted.is_none() && !self.may_serve_door(&socket).await {
                break Ending::Parked;
            }
            match connection.serve(socket.stream()).await {
                Ending::Parked => tokens.unrestricted = None,
                ending => break ending,
            }
        };
        if ending == Ending::Parked {
            return self.state.parked.lock().extend(socket.park());
        }
        drop(tokens);
        connection.close(socket.stream(), ending).await;
    }

    /// Waits until the connection has a request for a door, or is to be parked.
    async fn may_serve_door(&self, socket: &Socket) -> bool {
        let mut phases = self.state.phase.subscribe();
        tokio::select! {
            biased;
            () = phases.wait_for(|&phase| phase > Phase::DoorsOnly).map(drop) => false,
            is_for_door = socket.asks_for_door() => is_for_door,
        }
    }
}
