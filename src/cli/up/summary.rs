//! What `lf up` prints once it has started: what is running, and a command to try.

use lf_api::status::{ModuleStatus, State, Status};
use lf_protocol::Kind;
use lf_supervisor::logs;

use crate::cli::project::ProjectArg;
use crate::cli::ui::{DIM, GOOD, TYPE, WARN};
use crate::cli::{status, ui};

pub fn render(status: &Status, arg: &ProjectArg) -> String {
    let lf = arg.invocation();
    let is_ready = |module: &&ModuleStatus| matches!(module.state, State::Ready | State::Idle);
    let ready: Vec<_> = status.modules.iter().filter(is_ready).collect();
    let failed: Vec<_> = status.modules.iter().filter(|module| module.error.is_some()).collect();
    let mut text =
        format!("\n{GOOD}Running{GOOD:#} {} at {}", ui::count(ready.len(), "module"), status.url);
    if !failed.is_empty() {
        text += &format!("; {WARN}{} failed to start{WARN:#}", failed.len());
        text.extend(failed.iter().map(|module| format!("\n\n{}", status::problem(module))));
        text += "\n";
    }
    for problem in status.listens.iter().filter_map(|listen| listen.error.as_ref()) {
        text += &format!("\n{WARN}A listen is not working{WARN:#}: {}", logs::plain(problem));
    }
    let adapter = ready.iter().find(|module| module.kind == Kind::Adapter);
    let suggestion = match (adapter, ready.first(), failed.first()) {
        (Some(module), _, _) => format!("{lf} call {} listEntryPoints", module.name),
        (None, Some(module), _) => format!("{lf} call {} manifest", module.name),
        (None, None, Some(module)) => format!("{lf} logs {}", module.name),
        (None, None, None) => format!("{lf} status"),
    };
    text + &format!("\n{DIM}Try{DIM:#} {TYPE}{suggestion}{TYPE:#}")
}
