//! What goes into the lifecycle, and what comes out.

use std::time::Duration;

use lf_config::Restart;

/// The part of a module's configuration that its lifecycle depends on.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub replicas: usize,
    /// Whether a new copy may run beside the one that it replaces.
    pub overlap: bool,
    pub restart: Restart,
    /// Whether it runs only when there are calls.
    pub lazy: bool,
}

/// A module's configuration, which the lifecycle hands back with each launch.
pub trait Plan: Clone {
    fn policy(&self) -> Policy;
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct CopyId(pub(super) u64);

#[derive(Clone, Debug)]
pub enum Event<P> {
    /// Run the module, unless it is lazy.
    Boot,
    /// Run the module, without waiting out a back-off.
    Start,
    Stop,
    /// Run the module on new copies made from this plan.
    Replace(P),
    /// Go by this plan: at once if the module runs, else from its next start.
    Amend(P),
    /// Stop a lazy module that has had no calls.
    Rest,
    Ready(CopyId),
    /// The copy does not serve and never will. `jitter` is random, in `0..1`.
    Lost {
        copy: CopyId,
        loss: Loss,
        jitter: f64,
    },
    /// Nothing of the copy is left.
    Gone(CopyId),
    /// The lifecycle's deadline has come.
    Tick,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// It had been ready, and exited with success. What remains of it is being killed.
    Finished,
    /// It exited otherwise, or never became ready. What remains of it is being killed.
    Died,
    /// It runs, but is no use. It may still hold calls.
    Unfit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action<P> {
    Launch(CopyId, P),
    /// Let the copy finish its calls at leisure, since another has taken its place, then stop it.
    Retire(CopyId),
    /// Stop the copy after the short drain. It may follow a `Retire`.
    Stop(CopyId),
    /// The start or replacement that was asked for has failed.
    Refuse,
    /// A lost copy will be made good after this pause.
    Pause(Duration),
}
