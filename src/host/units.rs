//! Modules and processes as one kind of thing, and the order in which those start and stop.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use lf_call::modules::Module;
use lf_supervisor::ServiceError;
use lf_supervisor::plain::PlainProcess;
use tokio::sync::SetOnce;

/// Whatever `after` can name.
#[derive(Clone)]
pub enum Unit {
    Module(Arc<Module>),
    Process(Arc<PlainProcess>),
}

/// Evaluates `$body` with `$unit` bound to the module or the process.
macro_rules! either {
    ($self:ident, $unit:ident => $body:expr) => {
        match $self {
            Unit::Module($unit) => $body,
            Unit::Process($unit) => $body,
        }
    };
}

/// `lf_supervisor::Supervised` describes these methods.
impl Unit {
    pub fn name(&self) -> &str {
        either!(self, unit => unit.name())
    }

    pub fn state(&self) -> lf_api::status::State {
        either!(self, unit => unit.view().state)
    }

    pub fn after(&self) -> Vec<String> {
        either!(self, unit => unit.spec().after.clone())
    }

    pub fn comes_after(&self, other: &Self) -> bool {
        either!(self, unit => unit.spec().after.iter().any(|name| name == other.name()))
    }

    pub async fn start(&self) -> Result<(), ServiceError> {
        either!(self, unit => unit.start().await)
    }

    pub async fn stop(&self, since: tokio::time::Instant) -> Result<(), ServiceError> {
        either!(self, unit => unit.stop(since).await)
    }

    pub async fn restart(&self) -> Result<(), ServiceError> {
        either!(self, unit => unit.restart().await)
    }

    pub async fn refresh(&self) -> Result<(), ServiceError> {
        either!(self, unit => unit.refresh().await)
    }
}

/// The units of these names and all that they come after, dependencies first. In that order, no
/// start finds a dependency that is still stopped.
pub fn with_dependencies(names: &[String], find: impl Fn(&str) -> Option<Unit>) -> Vec<Unit> {
    let (mut ordered, mut seen) = (Vec::new(), BTreeSet::new());
    // Each entry is a unit, or the caller, with the names that it has yet to be placed after.
    let mut trail = vec![(None, Vec::from(names).into_iter())];
    while let Some((_, dependencies)) = trail.last_mut() {
        let Some(name) = dependencies.next() else {
            ordered.extend(trail.pop().and_then(|(unit, _)| unit));
            continue;
        };
        if let Some(unit) = find(&name).filter(|_| seen.insert(name)) {
            let dependencies = unit.after().into_iter();
            trail.push((Some(unit), dependencies));
        }
    }
    ordered
}

/// Those of `units` that are not among `others`.
pub fn without(mut units: Vec<Unit>, others: &[Unit]) -> Vec<Unit> {
    let others = BTreeSet::from_iter(others.iter().map(Unit::name));
    units.retain(|unit| !others.contains(unit.name()));
    units
}

/// Starts the units together, and returns the first failure in their order.
pub async fn start_all(units: &[Unit]) -> Result<(), ServiceError> {
    join_all(units.iter().map(Unit::start)).await.into_iter().collect()
}

/// Stops each unit once all that need it have stopped. `needs(a, b)` says whether `a` needs `b`.
pub async fn stop_in_reverse(
    units: &[Unit],
    needs: impl Fn(&Unit, &Unit) -> bool,
    stop: impl AsyncFn(&Unit),
) {
    let stopped: Vec<_> = units.iter().map(|unit| (unit, SetOnce::new())).collect();
    let in_turn = async |(unit, done): &(&Unit, SetOnce<()>)| {
        let dependants = stopped.iter().filter(|(other, _)| needs(other, unit));
        join_all(dependants.map(|(_, done)| done.wait())).await;
        stop(unit).await;
        let _ = done.set(());
    };
    join_all(stopped.iter().map(in_turn)).await;
}
