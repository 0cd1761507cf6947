//! One host on the PostgreSQL that `LF_TEST_POSTGRES` names, beside one on the default slots, and
//! beside the `lf` at `LF_BENCH_BASELINE` on the same PostgreSQL.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::events::Host;
use crate::fixture::{Fixture, LF, Project, TOKEN};
use crate::load::{Load, Until};
use crate::report::{Contender, compare};
use crate::{gateway, kv};

const CORE: &str = "core: {store: '@lf/postgres-store', limiter: '@lf/postgres-limiter'}";
const WINDOW: &str = r#"[{"scope":"module","calls":1000000,"per":"1s"}]"#;
const TURN: Until = Until::Elapsed(Duration::from_secs(1));
const KEYS: u64 = 10_000;
const EVENTS: u64 = 5000;

/// A temporary schema, which is dropped from the database when this value is.
struct Schema {
    url: String,
    name: String,
}

impl Drop for Schema {
    fn drop(&mut self) {
        let sql = format!("DROP SCHEMA IF EXISTS {} CASCADE", self.name);
        let _ = Command::new("psql").args([&self.url, "-Xqc", &sql]).output();
    }
}

pub fn rates(fixture: &Fixture) -> Result<()> {
    let Ok(url) = std::env::var("LF_TEST_POSTGRES") else {
        println!("\nleft out: PostgreSQL; set LF_TEST_POSTGRES to the URL of a throwaway cluster");
        return Ok(());
    };
    let mut hosts = vec![("PostgreSQL", OsString::from(LF), CORE)];
    let baseline = std::env::var_os("LF_BENCH_BASELINE");
    hosts.extend(baseline.map(|program| ("the baseline on PostgreSQL", program, CORE)));
    hosts.push(("SQLite and memory", LF.into(), ""));
    // The schemas are declared first, so that they outlast their hosts.
    let mut schemas = Vec::new();
    let mut contenders: Vec<Contender<6>> = Vec::new();
    for (index, (name, program, core)) in hosts.into_iter().enumerate() {
        let schema = format!("bench_{}_{index}", std::process::id());
        let entries = json!({"db": {"module": "@lf/postgres-store", "url": url, "schema": schema}});
        schemas.push(Schema { url: url.clone(), name: schema });
        let project =
            Project::with(&format!("{core}\nkeyFile: key\nlistens: {{all: {{module: m0}}}}"))?;
        project.write_private("key", TOKEN)?;
        project.write_private(".lf/secrets.yaml", &entries.to_string())?;
        let host = Host::of(fixture, &program, project, &format!("LIMITS: '{WINDOW}'"))?;
        kv::fill(host.port, KEYS)?;
        let turn = move || {
            let rate = |load: Load, until| anyhow::Ok(load.run(until)?.per_second);
            Ok([
                rate(kv::sets(host.port, KEYS), TURN)?,
                rate(kv::gets(host.port, KEYS), TURN)?,
                rate(gateway::creates(host.port, 64, &gateway::small_fields()), TURN)?,
                rate(host.emits(64, 1), Until::Count(EVENTS))?,
                rate(host.emits(8, 100), Until::Count(EVENTS / 100))? * 100.0,
                host.pull(2 * EVENTS)?,
            ])
        };
        contenders.push((name, Box::new(turn)));
    }
    let measures = [
        "kv writes",
        "kv reads",
        "calls within a limit",
        "events in, 1 each",
        "events in, 100 each",
        "events claimed and acked",
    ];
    compare("A shared store and limiter, a second", measures, 5, contenders)
}
