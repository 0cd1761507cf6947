//! `lf conformance`

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::future::join_all;
use http::HeaderName;
use lf_base::suggest;
use lf_client::Client;
use lf_config::Project;
use lf_conformance::{Finding, Line, Plan, Report, ScratchType, TempProject};
use lf_http::{Auth, AuthHeader};
use lf_protocol::methods::Fields;
use lf_protocol::{Address, SECRET_HEADER};
use lf_supervisor::logs::{Console, LogBuffer, plain};
use lf_supervisor::signals::Signals;
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::exit::{Explained, FAILED, Usage};
use super::project::ProjectArg;
use super::{json_arg, ui};
use crate::bundled::BUNDLE;
use crate::host::Host;
use crate::server::Server;

const NAME_WIDTH: usize = 22;

/// Check that a module keeps to the protocol, and a core module to its slot's contract
///
/// A project's module is started with temporary state. Prints PASS, FAIL or SKIP for each check,
/// and exits with status 1 on any FAIL.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lf conformance @lf/text
  lf conformance acme_crm --scratch-type Company --scratch-fields '{"Name": "Conformance Co"}'
  ADAPTER_CONFORMANCE_SECRET=… lf conformance --url https://crm.example/lf --auth bearer"#)]
pub struct Args {
    /// A module of the project, or a bundled one such as `@lf/text`
    #[arg(required_unless_present = "url", conflicts_with_all = ["url", "auth", "auth_header"])]
    module: Option<String>,
    /// Check a module that is running already: `https://…`, `http://…` or `unix:PATH`
    #[arg(long)]
    url: Option<Address>,
    /// How the secret is sent to --url [default: it is not]
    #[arg(long, value_name = "HOW")]
    auth: Option<AuthKind>,
    /// The header of `--auth secret` [default: x-listen-fire-adapter-secret]
    #[arg(long, requires = "auth", value_name = "NAME")]
    auth_header: Option<HeaderName>,
    /// The environment variable that holds the secret
    #[arg(long, default_value = "ADAPTER_CONFORMANCE_SECRET", value_name = "NAME")]
    secret_env: String,
    /// Act as this connection [default: the secrets file's only one, else the one that it marks default]
    #[arg(long, conflicts_with = "url", value_name = "ENTRY")]
    using: Option<String>,
    /// A type of which three records may be created, changed and deleted
    #[arg(long, requires = "scratch_fields", value_name = "TYPE")]
    scratch_type: Option<String>,
    /// The fields of those records; the first string gets #1, #2 or #3 added
    #[arg(long, requires = "scratch_type", value_name = "JSON")]
    #[arg(value_parser = json_arg::parse::<Fields>)]
    scratch_fields: Option<Fields>,
    /// A webhook body, for `preprocessInbound`, `checkInbound` and `wakeKeys`
    #[arg(long, value_parser = json_arg::parse::<Value>, value_name = "JSON")]
    sample_delivery: Option<Value>,
    /// Run these plugins with these arguments, as in '{"slugify": {"text": "A b"}}'
    #[arg(long, value_parser = plugin_args, value_name = "JSON")]
    plugin_args: Option<Fields>,
    /// Wait this long for pushes to the emit and wake doors; 0 skips them
    #[arg(long, default_value = "0", value_parser = seconds, value_name = "SECONDS")]
    wait_for_push: Duration,
    /// The port of the stand-in host; 0 picks one
    #[arg(long, default_value_t = 0, value_name = "PORT")]
    host_port: u16,
    /// The address that the stand-in host listens on
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS")]
    host_bind: IpAddr,
    /// Fail a check whose call takes longer, such as `500ms` or `1m`
    #[arg(long, default_value = "30s", value_parser = nonzero_seconds, value_name = "DURATION")]
    timeout: Duration,
    /// Print the report as a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AuthKind {
    /// As `Authorization: Bearer …`
    Bearer,
    /// Alone, in --auth-header
    Secret,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let (plan, mut signals) = (args.plan(), Signals::new(&[SIGINT, SIGTERM, SIGHUP])?);
    // A closed stdout is ignored, so that the run goes on to remove its scratch records.
    let mut report = Report::new(|line| drop((!args.json).then(|| ui::print(render(line)))));
    let interrupts = async {
        signals.next().await;
        let _ = plan.interrupt.set(());
        ui::note("finishing this check and removing what was written; interrupt again to leave it");
        signals.next().await;
    };
    tokio::select! {
        checked = check(project, args, &plan, &mut report) => checked?,
        () = interrupts => {}
    }
    let lines = report.into_lines();
    if args.json {
        ui::print_json(&lines)?;
    }
    ensure!(!plan.interrupt.initialized(), "interrupted before every check had run");
    let count = |is: fn(&Finding) -> bool| lines.iter().filter(|line| is(&line.finding)).count();
    let failed = count(|finding| matches!(finding, Finding::Fail { .. }));
    let skipped = count(|finding| matches!(finding, Finding::Skip { .. }));
    if !args.json {
        let passed = lines.len() - failed - skipped;
        ui::say(format_args!("{passed} passed, {failed} failed, {skipped} skipped"));
    }
    if failed == 0 { Ok(()) } else { Err(Explained(FAILED).into()) }
}

async fn check(
    project: &ProjectArg,
    args: &Args,
    plan: &Plan,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    if let Some(address) = args.url.clone() {
        let auth = args.auth(&address, plan)?;
        return lf_conformance::check_url(address, auth, plan, report).await;
    }
    let mut temp_project = temp_project(project, args.module.as_deref().unwrap_or_default())?;
    // A running host has started them, and a second database would contend with the first.
    if project.locate().is_ok_and(|location| Client::at(&location).is_ok()) {
        temp_project.project.processes.clear();
    }
    let host = Host::open(temp_project.project.clone(), LogBuffer::new(Console::silent())).await?;
    let _server = Server::new(Arc::clone(&host))?;
    let starts = host.project.processes.iter().map(|process| host.modules.start(&process.name));
    join_all(starts).await.into_iter().filter_map(Result::err).for_each(ui::note);
    let parts = lf_conformance::HostParts {
        credentials: &host.services.credentials,
        host_info: &host.services.host_info,
        supervisor: &host.services.supervisor,
    };
    let checked = lf_conformance::check_hosted(&parts, &temp_project, plan, report).await;
    host.shutdown.run().await;
    checked
}

fn temp_project(arg: &ProjectArg, name: &str) -> anyhow::Result<TempProject> {
    if name.starts_with('@') {
        let bundled = BUNDLE.find(name).map_err(|why| Usage(format!("{name}: {why}")))?;
        let location = if arg.config.is_some() { Some(arg.locate()?) } else { arg.locate().ok() };
        let project = location.map(|location| Project::load(&location, BUNDLE)).transpose()?;
        let subject = project.as_ref().and_then(|project| TempProject::runs(project, bundled));
        return match (subject.cloned(), project) {
            (Some(subject), Some(project)) => TempProject::of(project, &subject),
            (_, project) => TempProject::bundled(BUNDLE, bundled, project.as_ref()),
        };
    }
    let project = arg.load()?;
    let Some(subject) = project.modules.iter().find(|spec| spec.name == name).cloned() else {
        let names: Vec<_> = project.modules.iter().map(|spec| spec.name.as_str()).collect();
        bail!(Usage(format!("there is no module `{name}`; {}", suggest::hint(name, &names))));
    };
    TempProject::of(project, &subject)
}

impl Args {
    fn plan(&self) -> Plan {
        let scratch = self.scratch_type.clone().zip(self.scratch_fields.clone());
        Plan {
            scratch: scratch.map(|(name, fields)| ScratchType { name, fields }),
            sample_delivery: self.sample_delivery.clone(),
            plugin_args: self.plugin_args.clone().unwrap_or_default(),
            using: self.using.clone(),
            secret_env: self.secret_env.clone(),
            wait_for_push: self.wait_for_push,
            host: (self.host_bind, self.host_port).into(),
            timeout: self.timeout,
            interrupt: Default::default(),
            note: |text| ui::note(text),
            mask: Default::default(),
        }
    }

    fn auth(&self, address: &Address, plan: &Plan) -> anyhow::Result<Option<Auth>> {
        let header = match (self.auth, self.auth_header.clone()) {
            (None, _) => return Ok(None),
            (Some(AuthKind::Bearer), None) => AuthHeader::Bearer,
            (Some(AuthKind::Secret), Some(name)) => AuthHeader::Named(name),
            (Some(AuthKind::Secret), None) => AuthHeader::Named(SECRET_HEADER.parse()?),
            _ => bail!(Usage("--auth-header goes with `--auth secret`".into())),
        };
        if !address.is_confidential() {
            bail!(Usage(format!("a secret cannot go to {address} in plain HTTP; use https://")));
        }
        Ok(Some(Auth { header, secret: plan.secret().map_err(|error| Usage(error.to_string()))? }))
    }
}

/// A FAIL has two more lines. Every line but a check's first is indented, so that no text from the
/// module can be mistaken for a check.
fn render(Line { name, finding }: &Line) -> String {
    let head = |style: anstyle::Style, word| format!("{style}{word}{style:#} {name:NAME_WIDTH$}");
    let text = |text: &str| plain(text).replace('\n', "\n               ");
    match finding {
        Finding::Pass { detail } => format!("{} {}", head(ui::GOOD, "PASS"), ui::cell(detail)),
        Finding::Skip { detail } => format!("{} {}", head(ui::DIM, "SKIP"), ui::cell(detail)),
        Finding::Fail { expected, came, .. } => {
            let (head, expected, came) = (head(ui::BAD, "FAIL"), text(expected), text(came));
            format!("{}\n     expected: {expected}\n     came:     {came}", head.trim_end())
        }
    }
}

fn plugin_args(text: &str) -> anyhow::Result<Fields> {
    let by_plugin: Fields = json_arg::parse(text)?;
    let is_nested = by_plugin.values().all(Value::is_object);
    ensure!(is_nested, "give an object of arguments under each plugin's name");
    Ok(by_plugin)
}

/// A bare number is seconds, as in Listen-Fire's CLI.
fn seconds(text: &str) -> anyhow::Result<Duration> {
    match text.parse::<f64>() {
        Ok(seconds) if (0.0..=86_400.0).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        Ok(_) => bail!("give from 0 to 86400 seconds"),
        Err(_) => lf_protocol::parse_duration(text).map_err(anyhow::Error::msg),
    }
}

fn nonzero_seconds(text: &str) -> anyhow::Result<Duration> {
    let timeout = seconds(text)?;
    ensure!(!timeout.is_zero(), "give a time above zero");
    Ok(timeout)
}
