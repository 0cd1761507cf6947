//! Events that arrived together.

use std::sync::Arc;

use lf_api::catalog::TriggerKind;
use lf_api::push::Event;
use lf_call::modules::Module;
use lf_config::Listen;

/// Events that arrived together, and the listens that they may be for.
pub struct Batch<'a> {
    pub module: &'a Arc<Module>,
    pub listens: &'a [Arc<Listen>],
    /// The only connection whose awaits the events may land, if there is one.
    pub using: Option<&'a str>,
    /// The connection that the events belong to, if that is known.
    pub connection: Option<&'a str>,
    pub events: &'a [Event<'a>],
    pub channel: Channel<'a>,
}

/// How a batch arrived.
#[derive(Clone, Copy, PartialEq)]
pub enum Channel<'a> {
    Push,
    Poll,
    Schedule,
    /// With a name for each event.
    Webhook(&'a [EventName]),
}

/// What an event of a webhook's delivery is called, however often the delivery is read.
#[derive(PartialEq)]
pub struct EventName {
    pub name: String,
    /// Whether an earlier reading of the delivery has found the event.
    pub is_known: bool,
}

impl Batch<'_> {
    pub fn name_of(&self, index: usize) -> Option<&EventName> {
        let Channel::Webhook(names) = self.channel else { return None };
        names.get(index)
    }

    pub fn kind(&self) -> TriggerKind {
        match self.channel {
            Channel::Push | Channel::Webhook(_) => TriggerKind::External,
            Channel::Poll => TriggerKind::Poll,
            Channel::Schedule => TriggerKind::Schedule,
        }
    }
}
