//! `lf contracts`

use super::ui;
use crate::contracts;
use crate::contracts::Contract;

/// List the versions of each contract and stored format that this lf writes and reads
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf contracts --json")]
pub struct Args {
    /// Print a list of `{name, covers, writes, reads, deprecated}` as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let contracts = contracts::all();
    if args.json {
        return ui::print_json(&contracts);
    }
    let rows = contracts.into_iter().map(|Contract { name, covers, writes, reads, deprecated }| {
        [name.into(), writes, reads.join(", "), deprecated.join(", "), covers.into()]
    });
    Ok(ui::print(ui::table(["CONTRACT", "WRITES", "READS", "DEPRECATED", "COVERS"], rows))?)
}
