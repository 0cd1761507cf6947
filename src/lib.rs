//! `lf` runs modules that speak Listen-Fire's adapter protocol 2, and gives applications one way to
//! call them. This library is the [`Client`] of a running host; to write a module, use `lf-kit`.

// Each of these imports only those below it. See docs/architecture.md.
mod cli;

mod systemd;

mod server;

mod client;

mod contracts;

mod backup;
mod conformance;
mod replay;

mod host;

mod services;

mod events;

mod connectors;
mod records;

mod call;

mod files;

mod recording;

mod metrics;

mod credentials;

mod runs;

mod limits;

mod slots;

mod dispatch;

mod supervisor;

mod transport;

mod logs;

mod config;

mod schema;

mod bundled;
mod json;
mod money;
mod scripts;
mod signals;
mod size;
mod suggest;
mod sys;
mod task;
mod wire;

#[doc(hidden)]
pub use cli::main;
pub use client::{Client, Error, FileReader, Listen, LogPage, LogQuery, Module, ReceiptQuery};
pub use config::{Effects, ErrorClass, Idempotency, TriggerKind};
pub use connectors::{ActionOutcome, ActionRequest, ActionStatus};
pub use credentials::{Connection, Health, Source};
pub use events::{
    Await, AwaitRequest, AwaitState, Delivery, ListenStatus, Receipt, ReceiptPage, ReceiptState,
    ScheduleStatus, WebhookState, WebhookStatus,
};
pub use host::{ModuleStatus, Reloaded, Status};
pub use lf_protocol as protocol;
pub use logs::{Level, LogLine, Stream};
pub use records::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType, Write,
    WriteOutcome, Written,
};
pub use runs::{CostLine, Spend};
pub use supervisor::{LastExit, State};
