//! `lf status`, and the summary that `lf up` prints.

use lf_api::status::{
    LastExit, ListenStatus, ModuleStatus, ProcessStatus, State, Status, ThrottleStatus,
    WebhookStatus,
};
use lf_api::webhooks::WebhookRefusals;
use lf_base::money::Dollars;
use lf_base::size;
use lf_protocol::Kind;
use lf_supervisor::logs::plain;

use super::project::ProjectArg;
use super::ui::{self, BAD, DIM, GOOD, TYPE, WARN, word};

/// Show what each module, process, listen and webhook is doing
///
/// Exits with status 1 if no host runs.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf status --json | jq '.modules[].state'")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let status = project.client()?.status().await?;
    if args.json {
        return ui::print_json(&status);
    }
    let Status { pid, url, modules, processes, dropped_log_lines: dropped, .. } = &status;
    let (uptime, socket) = (age(status.uptime_seconds), status.socket.display());
    let head = format!("lf (pid {pid}, up {uptime}) at {url} and unix:{socket}");
    let mut parts = vec![head];
    parts.extend((!modules.is_empty() || processes.is_empty()).then(|| module_table(modules)));
    parts.extend((!processes.is_empty()).then(|| process_table(processes)));
    let store_error = status.store_error.as_deref().map(plain);
    parts.extend(store_error.map(|why| format!("{BAD}The store takes no writes{BAD:#}: {why}")));
    parts.extend(failures(&status).into_iter().map(problem));
    parts.extend(status.failing_connections.iter().map(|connection| {
        let (name, why) = (ui::cell(&connection.name), connection.error.as_deref());
        format!("{BAD}connection {name}{BAD:#} {}", plain(why.unwrap_or_default()))
    }));
    parts.extend(event_sources(&status));
    parts.extend(status.throttles.iter().map(throttle));
    parts.extend((*dropped > 0).then(|| format!("{WARN}{dropped} log lines were dropped{WARN:#}")));
    ui::print(parts.join("\n\n"))
}

/// The name and the error of each process and module that has one.
fn failures(Status { modules, processes, .. }: &Status) -> Vec<(&str, &str)> {
    let processes = processes.iter().map(|process| (&process.name, &process.error));
    let all = processes.chain(modules.iter().map(|module| (&module.name, &module.error)));
    let mut failures: Vec<_> =
        all.filter_map(|(name, error)| Some((name.as_str(), error.as_deref()?))).collect();
    // Causes come before what they hold back.
    failures.sort_by_key(|(_, error)| error.starts_with("is waiting for"));
    failures
}

/// A failure as a sentence.
fn problem((name, error): (&str, &str)) -> String {
    format!("{BAD}{name}{BAD:#} {}", plain(error))
}

fn throttle(ThrottleStatus { module, connection, seconds_left, .. }: &ThrottleStatus) -> String {
    let using = connection.as_ref().map(|name| format!(" as {}", ui::cell(name)));
    let (using, left) = (using.unwrap_or_default(), age(*seconds_left));
    format!(
        "{WARN}{module}{WARN:#} is throttled{using} for another {left}; `lf unthrottle {module}` \
         ends that"
    )
}

fn module_table(modules: &[ModuleStatus]) -> String {
    let header = [
        "MODULE",
        "KIND",
        "STATE",
        "PIDS",
        "UPTIME",
        "MEMORY",
        "CALLS",
        "ERRORS",
        "COST",
        "RESTARTS",
        "LAST EXIT",
    ];
    let row = |module: &ModuleStatus| {
        [
            Some(module.name.clone()),
            Some(module.kind.to_string()),
            Some(module.state.to_string()),
            pids(&module.pids),
            module.uptime_seconds.map(age),
            module.memory_bytes.map(size::display),
            Some(module.calls.to_string()),
            Some(module.errors.to_string()),
            (module.cost_microdollars > 0).then(|| Dollars(module.cost_microdollars).to_string()),
            Some(module.restarts.to_string()),
            module.last_exit.as_ref().map(last_exit),
        ]
        .map(Option::unwrap_or_default)
    };
    let table = ui::table(header, modules.iter().map(row));
    colour_states(&table, modules.iter().map(|module| module.state))
}

fn process_table(processes: &[ProcessStatus]) -> String {
    let header = ["PROCESS", "STATE", "PIDS", "UPTIME", "MEMORY", "RESTARTS", "LAST EXIT"];
    let row = |process: &ProcessStatus| {
        [
            Some(process.name.clone()),
            Some(process.state.to_string()),
            pids(&process.pids),
            process.uptime_seconds.map(age),
            process.memory_bytes.map(size::display),
            Some(process.restarts.to_string()),
            process.last_exit.as_ref().map(last_exit),
        ]
        .map(Option::unwrap_or_default)
    };
    let table = ui::table(header, processes.iter().map(row));
    colour_states(&table, processes.iter().map(|process| process.state))
}

/// Colour is added after the layout, which would count its escapes as width.
fn colour_states(table: &str, states: impl Iterator<Item = State>) -> String {
    let mut rows = table.lines();
    let header = rows.next().unwrap_or_default().to_owned();
    let coloured = rows.zip(states).map(|(row, state)| {
        let style = match state {
            State::Ready | State::Completed => GOOD,
            State::Starting | State::Stopping => WARN,
            State::Backoff | State::Failed => BAD,
            State::Idle | State::Stopped => DIM,
        };
        row.replacen(&format!(" {state} "), &format!(" {style}{state}{style:#} "), 1)
    });
    std::iter::once(header).chain(coloured).collect::<Vec<_>>().join("\n")
}

fn pids(pids: &[u32]) -> Option<String> {
    pids.iter().map(u32::to_string).reduce(|all, pid| format!("{all},{pid}"))
}

fn last_exit(LastExit { at, reason }: &LastExit) -> String {
    let ago = age(jiff::Timestamp::now().duration_since(*at).as_secs().try_into().unwrap_or(0));
    // The whole reason is in the log, and below the table while there is an error.
    format!("{ago} ago: {}", plain(reason.split([':', ';', '\n']).next().unwrap_or(reason)))
}

/// Formats a duration in the largest unit of which there are at least two.
fn age(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// The tables of listens and webhooks, and the errors of those and of schedules.
fn event_sources(
    Status { listens, created_listens, webhooks, webhook_refusals, schedules, .. }: &Status,
) -> Vec<String> {
    let rows =
        listens.iter().map(|ListenStatus { name, module, delivery, pending, dead, .. }| {
            let module = module.clone().unwrap_or_default();
            [name.clone(), module, word(delivery), pending.to_string(), dead.to_string()]
        });
    let header = ["LISTEN", "MODULE", "DELIVERY", "PENDING", "DEAD"];
    let mut parts = Vec::from_iter(ui::table_if_any(header, rows));
    if *created_listens > 0 {
        let count = ui::count(*created_listens as usize, "created listen");
        parts.push(format!(
            "{count}, shown here only with a backlog or an error; see `lf listens list`"
        ));
    }
    let rows = webhooks.iter().map(
        |WebhookStatus { module, entry, state, pending, dead, url, .. }| {
            [
                module.clone(),
                entry.clone(),
                word(state),
                pending.to_string(),
                dead.to_string(),
                url.clone(),
            ]
        },
    );
    parts.extend(ui::table_if_any(["WEBHOOK", "ENTRY", "STATE", "PENDING", "DEAD", "URL"], rows));
    let rows =
        webhook_refusals.iter().map(|WebhookRefusals { module, entry, cause, count, error }| {
            [module, entry, &count.to_string(), cause, error].map(|text| ui::cell(text))
        });
    parts.extend(ui::table_if_any(["WEBHOOK", "ENTRY", "REFUSED", "CAUSE", "LAST REASON"], rows));
    let mut report = |what: String, error: &Option<String>| {
        let what = ui::cell(&what);
        parts.extend(error.as_ref().map(|error| format!("{BAD}{what}{BAD:#} {}", plain(error))));
    };
    listens.iter().for_each(|listen| report(format!("listen {}", listen.name), &listen.error));
    for hook in webhooks {
        report(format!("webhook {}/{}", hook.module, hook.entry), &hook.error);
    }
    for schedule in schedules {
        report(format!("{} {}/{}", schedule.kind, schedule.module, schedule.name), &schedule.error);
    }
    parts
}

/// What `lf up` prints once it has started: what is running, and a command to try.
pub fn summary(status: &Status, arg: &ProjectArg) -> String {
    let lf = arg.invocation();
    let is_ready = |module: &&ModuleStatus| matches!(module.state, State::Ready | State::Idle);
    let ready: Vec<_> = status.modules.iter().filter(is_ready).collect();
    let processes = status.processes.iter().filter(|process| process.state == State::Ready);
    let (running, failed) = (ui::count_units(ready.len(), processes.count()), failures(status));
    let mut text = format!("\n{GOOD}Running{GOOD:#} {running} at {}", status.url);
    if !failed.is_empty() {
        text += &format!("; {WARN}{} failed to start{WARN:#}", failed.len());
        text.extend(failed.iter().map(|&failure| format!("\n\n{}", problem(failure))));
        text += "\n";
    }
    let declared = status.listens.iter().filter(|listen| !listen.created);
    for problem in declared.filter_map(|listen| listen.error.as_ref()) {
        text += &format!("\n{WARN}A listen is not working{WARN:#}: {}", plain(problem));
    }
    let adapter = ready.iter().find(|module| module.kind == Kind::Adapter);
    let suggestion = match (adapter, ready.first(), failed.first()) {
        (Some(module), _, _) => format!("{lf} call {} listEntryPoints", module.name),
        (None, Some(module), _) => format!("{lf} call {} manifest", module.name),
        (None, None, Some((name, _))) => format!("{lf} logs {name}"),
        (None, None, None) => format!("{lf} status"),
    };
    text + &format!("\n{DIM}Try{DIM:#} {TYPE}{suggestion}{TYPE:#}")
}
