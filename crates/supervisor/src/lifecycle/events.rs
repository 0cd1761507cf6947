//! What goes into the lifecycle, and what comes out.

use std::time::Duration;

use lf_config::{Restart, Supervision};

/// The part of a service's configuration that its lifecycle depends on.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub replicas: usize,
    /// Whether a new instance may run beside the one that it replaces.
    pub overlap: bool,
    pub restart: Restart,
    /// Whether the service runs only when there are calls.
    pub lazy: bool,
    /// Whether a ready instance has done its work and exited.
    pub one_off: bool,
}

impl Policy {
    /// One instance that is always wanted, as a remote service has.
    pub const SINGLE: Self =
        Self { replicas: 1, overlap: true, restart: Restart::Always, lazy: false, one_off: false };
}

impl From<&Supervision> for Policy {
    fn from(supervision: &Supervision) -> Self {
        let &Supervision { replicas, overlap, restart, idle_timeout, is_one_off, .. } = supervision;
        let (overlap, lazy) = (overlap.unwrap_or(true), idle_timeout.is_some());
        Self { replicas, overlap, restart, lazy, one_off: is_one_off }
    }
}

/// A service's configuration. The lifecycle only hands `spec` back with each launch.
#[derive(Clone, Copy, Debug)]
pub struct Plan<T> {
    pub spec: T,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct InstanceId(pub(super) u64);

pub enum Event<T> {
    /// Run the service, unless it is lazy.
    Boot,
    /// Run the service, without waiting out a back-off.
    Start,
    Stop,
    /// Run the service on new instances of this plan.
    Replace(Plan<T>),
    /// Use this plan: at once if the service runs, and otherwise from its next start.
    Amend(Plan<T>),
    /// Whether the instances hold something that their successors need, and so cannot overlap them.
    Exclusive(bool),
    /// Stop a lazy service that has had no calls.
    IdleTimeout,
    Ready(InstanceId),
    /// The instance does not serve and never will. `jitter` is random, in `0..1`.
    Lost {
        id: InstanceId,
        loss: Loss,
        jitter: f64,
    },
    /// Nothing of the instance is left.
    Gone(InstanceId),
    /// The lifecycle's deadline has come.
    Tick,
}

/// How an instance was lost.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// It had been ready, and exited with success. Its descendants are being killed.
    Finished,
    /// It exited otherwise, or never became ready. Whatever still runs is being killed.
    Died,
    /// It runs, but is unreachable, unresponsive or too large. It may still hold calls.
    Unhealthy,
}

#[derive(Debug)]
pub enum Action<T> {
    Launch(InstanceId, Plan<T>),
    /// Stop a replaced instance, once its calls have had the whole call timeout.
    Retire(InstanceId),
    /// Stop the instance after the shorter drain timeout. This may follow a `Retire`.
    Stop(InstanceId),
    /// The start or replacement that was asked for has failed.
    FailStart,
    /// A lost instance will be replaced after this pause.
    Pause(Duration),
}
