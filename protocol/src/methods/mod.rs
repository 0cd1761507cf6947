//! The protocol's methods as types, for handlers and clients: a struct for each method's params,
//! and the types of their results.
//!
//! Whatever passes the host's check of a method reads into these types, if its strings
//! are Unicode and its numbers fit 64 bits. Unknown keys are dropped unless a type has `extra`.

mod arrivals;
mod events;
mod plugins;
mod reads;
mod schema;
mod writes;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::arrivals::*;
pub use self::events::*;
pub use self::plugins::*;
pub use self::reads::*;
pub use self::schema::*;
pub use self::writes::*;
pub use crate::wire::Fields;

/// The params of a method, which know its name and the type of its result.
pub trait Method: 'static + Serialize + DeserializeOwned {
    /// The method's name in a request.
    const NAME: &'static str;
    /// Its result.
    type Output: Serialize + DeserializeOwned;
}

macro_rules! methods {
    ($($name:literal: $params:ty => $output:ty,)+) => {$(
        impl $crate::methods::Method for $params {
            const NAME: &'static str = $name;
            type Output = $output;
        }
    )+};
}

pub(crate) use methods;

methods! {
    "manifest": GetManifest => crate::Manifest,
    "listEntryPoints": ListEntryPoints => Vec<EntryPoint>,
    "describe": Describe => Option<TypeDescriptor>,
    "resolveEntity": ResolveEntity => Candidates,
    "getFieldValue": GetFieldValue => Value,
    "getRelated": GetRelated => Vec<Related>,
    "createRecord": CreateRecord => Record,
    "updateRecord": UpdateRecord => Updated,
    "deleteRecord": DeleteRecord => Deleted,
    "edgesFrom": EdgesFrom => Option<Edges>,
    "iterateRelatedPage": IterateRelatedPage => Page,
    "iterateRelated": IterateRelated => Page,
    "readRecord": ReadRecord => Option<Fields>,
    "linkRecords": LinkRecords => Linked,
    "unlinkRecords": UnlinkRecords => Unlinked,
    "resolveFileRef": ResolveFileRef => FileUrl,
    "listEventTypes": ListEventTypes => Vec<EventType>,
    "ensureEventSubscription": EnsureEventSubscription => Option<Subscription>,
    "refreshEventSubscription": RefreshEventSubscription => Option<RefreshedSubscription>,
    "removeEventSubscription": RemoveEventSubscription => (),
    "preprocessInbound": PreprocessInbound => Events,
    "checkInbound": CheckInbound => Verdict,
    "poll": Poll => Events,
    "poll": PollEdge => Polled,
    "awaitKeys": AwaitKeys => Vec<HeadKey>,
    "resolveAwait": ResolveAwait => AwaitStatus,
    "wakeKeys": WakeKeys => Vec<String>,
    "runPeriodic": RunPeriodic => (),
    "refreshCredential": RefreshCredential => Refreshed,
    "invokePlugin": InvokePlugin => PluginOutput,
    "invokeAction": InvokeAction => Value,
}
