//! `lf events`

mod settle;
mod view;

use lf_api::receipts::ReceiptState;

use self::settle::Selection;
use super::project::ProjectArg;

/// See the events that listens have received, and replay or discard them
///
/// Each listen gets a receipt for each of its events. All but `tail` work with no host running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf events list --state dead
  lf events replay --listen welcome")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Show the newest receipts, oldest first
    #[command(after_help = "Example:\n  lf events list welcome --state dead -n 10")]
    List {
        /// Only this listen's
        listen: Option<String>,
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        /// How many to show, up to 1,000
        #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(view::MAX_PAGE_SIZE)))]
        limit: u16,
    },
    /// Show one receipt with its event
    #[command(after_help = "Example:\n  lf events show ID --json | jq .event")]
    Show {
        /// The receipt's id
        id: String,
    },
    /// Show each new receipt as it comes, without claiming it, until the host ends
    #[command(after_help = "Example:\n  lf events tail welcome --json | jq .event")]
    Tail {
        /// Only this listen's
        listen: Option<String>,
    },
    /// Deliver receipts again: those named, or all of a listen's dead ones
    #[command(after_help = "Examples:\n  lf events replay ID\n  lf events replay --listen welcome")]
    Replay(Selection),
    /// Give up on receipts: those named, or all of a listen's dead ones
    #[command(after_help = "Examples:
  lf events discard ID
  lf events discard --listen welcome --state pending")]
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Which of the listen's receipts [default: dead]
        #[arg(long, conflicts_with = "ids")]
        state: Option<Unsettled>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum State {
    Pending,
    Done,
    Dead,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Unsettled {
    Dead,
    Pending,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    match operation {
        Operation::List { listen, state, limit } => {
            let state = state.map(|state| match state {
                State::Pending => ReceiptState::Pending,
                State::Done => ReceiptState::Done,
                State::Dead => ReceiptState::Dead,
            });
            view::list(project, listen, state, limit, json).await
        }
        Operation::Show { id } => view::show(project, &id, json).await,
        Operation::Tail { listen } => view::tail(project, listen, json).await,
        Operation::Replay(selection) => settle::replay(project, &selection, json).await,
        Operation::Discard { selection, state } => {
            let state = match state {
                None | Some(Unsettled::Dead) => ReceiptState::Dead,
                Some(Unsettled::Pending) => ReceiptState::Pending,
            };
            settle::discard(project, &selection, state, json).await
        }
    }
}
