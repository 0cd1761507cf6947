//! Hands each handler the parts of the host that it names.

use std::sync::{Arc, OnceLock};

use axum::extract::{FromRef, State};
use lf_base::Secret;
use lf_call::credentials::Credentials;
use lf_call::files::FileStore;
use lf_call::modules::Supervisor;
use lf_call::path::CallPath;
use lf_call::recording::Recorder;
use lf_call::runs::Runs;
use lf_config::Project;
use lf_features::actions::Actions;
use lf_features::awaits::Awaits;
use lf_features::connections::{ConnectionEditor, InstallEditor, SignIns};
use lf_features::events::Events;
use lf_features::receipts::Receipts;
use lf_features::records::Records;
use lf_supervisor::logs::LogBuffer;

use crate::host::{Host, ModuleCommands, Reloader, Shutdown, StatusReporter, Tickets};

/// A handler's argument that is one part of the host.
pub type Part<T> = State<Arc<T>>;

#[derive(Clone)]
pub struct AppState(pub Arc<Host>);

macro_rules! parts {
    ($($part:ty => $($field:ident).+,)+) => {$(
        impl FromRef<AppState> for $part {
            fn from_ref(AppState(host): &AppState) -> Self {
                host.$($field).+.clone()
            }
        }
    )+};
}

parts! {
    Secret => api_token,
    Arc<LogBuffer> => log_buffer,
    Arc<ModuleCommands> => modules,
    Arc<Project> => project,
    Arc<Reloader> => reloader,
    Arc<Shutdown> => shutdown,
    Arc<StatusReporter> => status,
    Arc<Tickets> => tickets,
    Arc<CallPath> => services.calls,
    Arc<Credentials> => services.credentials,
    Arc<FileStore> => services.files,
    Arc<OnceLock<Recorder>> => services.recorder,
    Arc<Runs> => services.runs,
    Arc<Supervisor> => services.supervisor,
    Arc<ConnectionEditor> => features.connections,
    Arc<Actions> => features.actions,
    Arc<Awaits> => features.events.awaits,
    Arc<Receipts> => features.events.receipts,
    Arc<Events> => features.events,
    Arc<InstallEditor> => features.installs,
    Arc<Records> => features.records,
    Arc<SignIns> => features.sign_ins,
}
