//! The typed client of a running host.

#![warn(missing_docs)]

mod client;
mod consumer;
mod error;
mod files;
mod kv;
mod listen;
mod module;
mod pages;
mod process;
mod retry;
mod transport;
mod verifier;
mod webhooks;

pub use lf_api::actions::{ActionOutcome, ActionRequest, ActionStatus, ErrorClass};
pub use lf_api::awaits::{Await, AwaitPage, AwaitRequest, AwaitState, AwaitsQuery};
pub use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType, Effects,
    Idempotency, TriggerKind,
};
pub use lf_api::connections::{Connection, Connections, Deleted, Health, NewConnection, Source};
pub use lf_api::history::{CallFailure, CallPage, CallRecord, CallTimings, CallsQuery, Captured};
pub use lf_api::listens::{CreatedListen, FireTarget, ListenPage, ListenQuery, ListenRequest};
pub use lf_api::logs::{Level, LogLine, LogPage, LogQuery, Stream};
pub use lf_api::receipts::{Receipt, ReceiptPage, ReceiptQuery, ReceiptState};
pub use lf_api::reload::{ListenChanges, Reloaded};
pub use lf_api::runs::{CostLine, Spend};
pub use lf_api::status::{
    Delivery, LastExit, ListenStatus, ModuleStatus, ProcessStatus, ScheduleStatus, State, Status,
    ThrottleStatus, WebhookState, WebhookStatus,
};
pub use lf_api::tokens::{CreatedToken, Token, TokenRequest, TokenScope};
pub use lf_api::webhooks::{
    ProviderReply, WebhookDelivery, WebhookDeliveryState, WebhookPage, WebhookQuery,
    WebhookRefusals, WebhookSend, WebhookSent,
};
pub use lf_api::writes::{Write, WriteOutcome, Written};
pub use lf_protocol as protocol;

pub use self::client::Client;
pub use self::error::Error;
pub use self::files::FileReader;
pub use self::kv::Kv;
pub use self::listen::Listen;
pub use self::module::Module;
pub use self::process::Process;
pub use self::verifier::Verifier;
pub use self::webhooks::Webhooks;
