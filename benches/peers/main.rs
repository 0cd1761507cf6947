//! Measures `lf` beside its peers: `cargo bench --bench peers [-- SUITE…]`.
//!
//! Contenders take turns within each round, on the same module and the same load, so that a noisy
//! machine affects them alike. Trust the ratios of one run, not its absolute figures. Nothing is
//! installed: a peer that is not on `PATH` is skipped, and its install command is printed.

mod baseline;
mod credentials;
mod events;
mod fixture;
mod gateway;
mod growth;
mod isolation;
mod kv;
mod listens;
mod load;
mod postgres;
mod report;
mod supervision;

use anyhow::{Result, bail};

use fixture::Fixture;

type Suite = fn(&Fixture) -> Result<()>;

const SUITES: [(&str, Suite); 15] = [
    ("small", gateway::small_calls),
    ("baseline", baseline::small_calls),
    ("latency", gateway::one_connection),
    ("large", gateway::large_calls),
    ("credentials", credentials::calls),
    ("isolation", isolation::beside_large_answers),
    ("supervision", supervision::compare_all),
    ("kv", kv::durable_writes),
    ("events", events::all),
    ("listens", listens::created),
    ("postgres", postgres::rates),
    ("modules", growth::modules),
    ("keys", kv::growth),
    ("memory", growth::memory),
    ("kits", growth::kits),
];

fn main() -> Result<()> {
    let (flags, asked): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag and without optimisation.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let names = SUITES.map(|(name, _)| name);
    if let Some(unknown) = asked.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no suite `{unknown}`; there are {}", names.join(", "));
    }
    let fixture = Fixture::new()?;
    for (name, suite) in SUITES {
        if asked.is_empty() || asked.iter().any(|arg| arg == name) {
            suite(&fixture)?;
        }
    }
    Ok(())
}
