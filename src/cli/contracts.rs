//! `lf contracts`. The version numbers are those that the code uses.

use std::fmt::Display;

use lf_call::{credentials, files, limits, recording, runs};
use lf_features::{backup, events, tokens};
use lf_protocol::slots::STORE_VERSION;
use lf_protocol::{LATEST_MINOR, PROTOCOL_VERSION};
use serde::Serialize;

use super::ui;
use crate::host::upgrade::{Format, HANDOVER_FORMAT, HANDOVER_VERSION, Release};

/// List the versions of each contract and stored format that this lf writes and reads
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf contracts --json")]
pub struct Args {
    /// Print a list of `{name, covers, writes, reads, deprecated, minors?}` as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let contracts = all();
    if args.json {
        return ui::print_json(&contracts);
    }
    let rows = contracts.into_iter().map(
        |Contract { name, covers, writes, reads, deprecated, .. }| {
            [name.into(), writes, reads.join(", "), deprecated.join(", "), covers.into()]
        },
    );
    ui::print(ui::table(["CONTRACT", "WRITES", "READS", "DEPRECATED", "COVERS"], rows))?;
    let rows = minors().into_iter().map(|Minor { version, asks }| [version, asks.into()]);
    ui::print(format_args!("\n{}", ui::table(["MINOR", "WHAT IT ASKS OF A HOST"], rows)))
}

/// This binary, as an upgrade compares it with another.
pub fn release() -> Release {
    let format = |Contract { name, writes, reads, .. }| Format { name: name.into(), writes, reads };
    Release {
        version: env!("CARGO_PKG_VERSION").into(),
        formats: all().into_iter().map(format).collect(),
    }
}

#[derive(Serialize)]
struct Contract {
    name: &'static str,
    covers: &'static str,
    writes: String,
    reads: Vec<String>,
    /// The versions that are still read, but that a later release will refuse.
    deprecated: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    minors: Vec<Minor>,
}

/// A minor version of the adapter protocol.
#[derive(Serialize)]
struct Minor {
    version: String,
    asks: &'static str,
}

fn minors() -> Vec<Minor> {
    // The length makes a new minor fail to compile until it is described.
    const ASKS: [&str; LATEST_MINOR as usize + 1] = [
        "Call the methods that a manifest lists, and serve what it declares",
        "Nothing more",
        "Nothing more",
        "Give a polled event that has no type to the listen that polled it",
        "Refresh a subscription before it expires",
        "Accept arrivals, and land awaits on them by their keys",
        "Turn arrivals into receipts, poll and subscribe for an edge, and replay a kept request",
        "Poll early when a module asks, and pass on who caused an arrival",
        "Tell a core module the host's release in each request",
        "Pass on whether an arrival's actor is proven",
        "Serve the plugins door, and leave the methods about actors to applications",
    ];
    let minor = |(minor, asks)| Minor { version: format!("{PROTOCOL_VERSION}.{minor}"), asks };
    ASKS.into_iter().enumerate().map(minor).collect()
}

/// `docs/contracts.md` has the same table, and a test keeps the two equal.
#[rustfmt::skip]
fn all() -> Vec<Contract> {
    let versions = minors().into_iter().map(|minor| minor.version);
    let schema = lf_sqlite_store::SCHEMA_VERSION;
    let (store, limiter) = (lf_postgres::STORE_SCHEMA_VERSION, lf_postgres::LIMITER_SCHEMA_VERSION);
    vec![
        Contract { minors: minors(), ..row("adapter-protocol", "Manifests, and calls to modules", PROTOCOL_VERSION).reads(versions) },
        row("store-slot", "What a store module answers", STORE_VERSION),
        row("recordings", "Recorded runs, for replay", recording::WRITE_VERSION).reads(recording::READ_VERSIONS),
        row("recording-notes", "The events and awaits in a recording", recording::NOTES_VERSION),
        row("connector-manifest", "A connector's actions and triggers", lf_config::MANIFEST_FORMAT),
        row("connector-overlay", "A connection's own fields", lf_config::OVERLAY_FORMAT),
        row("sqlite-schema", "The default store's database", schema).reads(1..=schema),
        row("postgres-store-schema", "The shared store's tables", store).reads(1..=store),
        row("postgres-limiter-schema", "The shared limiter's tables", limiter).reads(1..=limiter),
        row("store-export", "What lf store export writes", backup::store::VERSION),
        row("backup", "What lf backup writes", backup::VERSION),
        row("credentials", "Encrypted secrets in the store", credentials::VAULT_VERSION),
        row("runs", "Each run's spend in the store", runs::LEDGER_VERSION),
        row("unwritten-costs", "Costs that the store has yet to take", runs::JOURNAL_VERSION),
        row("events", "Receipts, schedules, webhooks, awaits and created listens", events::STORED_VERSION).reads(1..=events::STORED_VERSION),
        row("file-links", "Short-lived links to files", files::LINK_VERSION),
        row("file-owners", "The scoped token that a file belongs to", files::OWNER_VERSION),
        row("tokens", "Scoped tokens in the store", tokens::VERSION),
        row("local-files", "Files' URIs, and their layout in a folder or a bucket", lf_local_files::LAYOUT),
        row("store-files", "Files in the store", lf_store_files::VERSION),
        row("echo-guard", "The writes that the guard keeps in a shared store", lf_echo_guard::VERSION),
        row("limiter-journal", "The default limiter's counts", lf_memory_limiter::JOURNAL_VERSION),
        row("throttles", "throttles.json in the state folder", limits::THROTTLES_VERSION),
        row("host-json", "host.json in the state folder", lf_discovery::RECORD_VERSION),
        row(HANDOVER_FORMAT, "What a host passes to its next binary", HANDOVER_VERSION),
    ]
}

/// A contract that reads just the version that it writes.
fn row(name: &'static str, covers: &'static str, version: impl Display) -> Contract {
    let writes = version.to_string();
    Contract {
        name,
        covers,
        reads: vec![writes.clone()],
        writes,
        deprecated: Vec::new(),
        minors: Vec::new(),
    }
}

impl Contract {
    fn reads(self, versions: impl IntoIterator<Item: Display>) -> Self {
        Self { reads: versions.into_iter().map(|version| version.to_string()).collect(), ..self }
    }
}
