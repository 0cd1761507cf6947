//! `lf await`

use std::pin::pin;
use std::time::Duration;

use anyhow::{bail, ensure};
use lf_api::awaits::{Await, AwaitRequest, AwaitState};
use lf_client::{Client, Error};
use lf_supervisor::signals::Signals;
use signal_hook::consts::SIGINT;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::exit::Usage;
use super::project::ProjectArg;
use super::{json_arg, ui};

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the host may be down, as for a restart, before the command gives up.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);

/// Wait until something lands on a record's edge or a trigger fires, and print the await
///
/// Exits with status 0 if it landed or the edge is empty for good, and 1 if it timed out, failed or
/// was cancelled. Ctrl-C cancels an await that this command made. The wait lasts through a restart
/// of the host.
#[derive(clap::Args)]
#[command(
    override_usage = "lf await [OPTIONS] <MODULE> <RECORD_ID> <EDGE>\n       lf await [OPTIONS] <MODULE> --trigger <NAME> --match <JSON>\n       lf await [OPTIONS] --id <ID>",
    after_help = r#"Examples:
  lf await acme_crm company-1 Comments --timeout 1h
  lf await acme_crm company-1 Comments --where '{"Text": "approved"}' --no-wait
  lf await acme_crm --trigger company_created --match '{"name": "Vireo Robotics"}'
  lf await --id ID --cancel"#
)]
pub struct Args {
    #[command(flatten)]
    new: NewAwait,
    /// Resume waiting for an await that was made earlier
    #[arg(long, conflicts_with = "NewAwait")]
    id: Option<String>,
    /// Cancel it, with status 0
    #[arg(long, requires = "id", conflicts_with_all = ["NewAwait", "no_wait"])]
    cancel: bool,
    /// Print it as it is now, with status 0 if it is pending
    #[arg(long)]
    no_wait: bool,
    /// Leave out the note that it is waiting; an await is JSON anyway
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct NewAwait {
    /// The module's name
    #[arg(required_unless_present = "id")]
    module: Option<String>,
    /// The record's id in that module
    #[arg(required_unless_present_any = ["id", "trigger"])]
    record_id: Option<String>,
    /// The edge, such as `Comments`
    #[arg(required_unless_present_any = ["id", "trigger"])]
    edge: Option<String>,
    /// A trigger of the module's connector, in place of a record and an edge
    #[arg(long, value_name = "NAME", requires = "match", conflicts_with_all = ["record_id", "record_type", "where", "head_data", "scope"])]
    trigger: Option<String>,
    /// The trigger's `correlate_on` fields, and the values that they must equal
    #[arg(long, value_name = "JSON", requires = "trigger")]
    r#match: Option<String>,
    /// The record's type, if several types have such an edge
    #[arg(long, value_name = "TYPE")]
    record_type: Option<String>,
    /// Field names, and the values that they must equal
    #[arg(long, value_name = "JSON")]
    r#where: Option<String>,
    /// The record's data, for a module that needs more than its id
    #[arg(long, value_name = "JSON")]
    head_data: Option<String>,
    /// The id of the record that the edge's webhook or poll is for [default: RECORD_ID]
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
    /// Act as this connection [default: the only one, else the one marked default]
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
    /// End the await after this long, such as `30s` or `2d` [default: never]
    #[arg(long, value_parser = lf_protocol::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    /// Take up the await that the same command made with this key, if there is one
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let last = match &args.id {
        Some(id) if args.cancel => {
            return ui::print_json(&project.client()?.cancel_await(id).await?);
        }
        Some(id) => {
            let mut interrupts = Signals::new(&[SIGINT])?;
            let current = project.client()?.get_await(id, Duration::ZERO).await?;
            tokio::select! {
                last = follow(project, current, &args) => last?,
                () = interrupts.next() => bail!("the await goes on; `--cancel` ends it"),
            }
        }
        None => create(project, &args).await?,
    };
    ui::print_json(&last)?;
    match last.status {
        AwaitState::Pending | AwaitState::Landed | AwaitState::Empty => Ok(()),
        AwaitState::TimedOut => bail!("the await timed out"),
        AwaitState::Cancelled => bail!("the await was cancelled"),
        AwaitState::Failed => bail!("the await failed: {}", last.error.unwrap_or_default()),
    }
}

/// Makes an await and follows it. Ctrl-C cancels it, even one that is still being made.
async fn create(project: &ProjectArg, args: &Args) -> anyhow::Result<Await> {
    let request = args.new.request()?;
    let (client, mut interrupts) = (project.client()?, Signals::new(&[SIGINT])?);
    let mut creating = pin!(client.create_await(&request));
    let id = tokio::select! {
        created = &mut creating => {
            let created = created?;
            let id = created.id.clone();
            tokio::select! {
                last = follow(project, created, args) => return last,
                () = interrupts.next() => Some(id),
            }
        }
        () = interrupts.next() => None,
    };
    let cancel = async {
        let id = match id {
            Some(id) => id,
            None => creating.await?.id,
        };
        let cancelled = async { anyhow::Ok(project.client()?.cancel_await(&id).await?) }.await;
        let again = format!("{} await --id {id} --cancel", project.invocation());
        cancelled.map_err(|error| error.context(format!("the await goes on until `{again}`")))
    };
    ui::note("cancelling; Ctrl-C again leaves at once");
    tokio::select! {
        last = cancel => last,
        () = interrupts.next() => bail!("left before the await was cancelled, so it may go on"),
    }
}

/// Waits for the await to end, and returns its final state.
async fn follow(project: &ProjectArg, mut current: Await, args: &Args) -> anyhow::Result<Await> {
    if args.no_wait || current.status != AwaitState::Pending {
        return Ok(current);
    }
    if !args.json {
        ui::note(format_args!("waiting for await {}", current.id));
    }
    let (location, mut down_since) = (project.locate()?, None);
    // A request to a host that is down or stopping returns at once, so the loop needs a pace.
    let mut retries = interval(RECONNECT_INTERVAL);
    retries.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while current.status == AwaitState::Pending {
        retries.tick().await;
        // While the host is down there is no long poll, so that its return is noticed at once.
        let wait = if down_since.is_some() { Duration::ZERO } else { LONG_POLL_TIMEOUT };
        match async { Client::at(&location)?.get_await(&current.id, wait).await }.await {
            Ok(seen) => (current, down_since) = (seen, None),
            Err(error) if !is_host_down(&error) => return Err(error.into()),
            Err(error) => {
                let since = down_since.get_or_insert_with(|| {
                    ui::note("lf does not answer; waiting for it to come back");
                    Instant::now()
                });
                if since.elapsed() > RECONNECT_TIMEOUT {
                    let again = format!("{} await --id {}", project.invocation(), current.id);
                    bail!("{error}; the await is kept, and `{again}` takes it up");
                }
            }
        }
    }
    Ok(current)
}

fn is_host_down(error: &Error) -> bool {
    use Error::{Lost, NoHost, Refused, Unreachable};
    matches!(error, NoHost(_) | Unreachable { .. } | Lost(_) | Refused { status: 503, .. })
}

impl NewAwait {
    fn request(&self) -> anyhow::Result<AwaitRequest> {
        let text = |arg: &Option<String>| arg.clone().unwrap_or_default();
        let head_data = json_arg::read_optional("--head-data", self.head_data.as_deref())?;
        let filter = json_arg::read_optional("--where", self.r#where.as_deref())?;
        let is_valid = filter.as_ref().is_none_or(|filter| filter.get().starts_with('{'));
        ensure!(is_valid, Usage(r#"--where takes an object, as in '{"Text": "approved"}'"#.into()));
        Ok(AwaitRequest {
            module: text(&self.module),
            using: self.using.clone(),
            record_id: text(&self.record_id),
            edge: text(&self.edge),
            record_type: self.record_type.clone(),
            head_data,
            scope: self.scope.clone(),
            filter,
            trigger: self.trigger.clone(),
            matching: json_arg::read_optional("--match", self.r#match.as_deref())?,
            timeout: self.timeout,
            idempotency_key: self.idempotency_key.clone(),
        })
    }
}
