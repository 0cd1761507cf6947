//! The checks of the `secrets` slot. They read no entry but their own, and show no other's name.

use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, concurrently, ensure, items};
use crate::report::{CheckResult, skip_if};

pub const CASES: &[Case] = cases! {
    "secrets-unknown": unknown, "an unknown ref resolves to null";
    "secrets-writable": writable, "`secrets.assertWritable` says what `secrets.create` does";
    "secrets-lock": locks, "a lock has one holder, and only its token frees it";
    "secrets-lock-lapse": lapses, "a lock ends after its `ttlMs`";
    "secrets-create": creates, "an entry is created once, and comes back exactly";
    "secrets-list": lists, "the list gives each entry's module, binding and version";
    "secrets-write-back": writes_back, "a write-back merges, and changes the version";
    "secrets-conflict": conflicts, "a write-back to an old version changes nothing";
    "secrets-racing-write-backs": race, "of racing write-backs, one wins";
    "secrets-replace": replaces, "a replaced entry has only the new fields";
    "secrets-delete": deletes, "a deleted entry is missing, and cannot be deleted again";
};

const RACERS: usize = 8;

fn fields() -> Value {
    json!({"token": " a \"b\"\né\\", "Zone": "007"})
}

fn entry(probe: &Probe<'_>, name: &str, binding: Value, fields: Value) -> Value {
    let (own, module) = (probe.own(name), probe.own("crm"));
    json!({"ref": own, "external": module, "binding": binding, "fields": fields})
}

fn connection(probe: &Probe<'_>, fields: Value) -> Value {
    entry(probe, "a", json!({"credential": "api"}), fields)
}

fn named(probe: &Probe<'_>) -> Value {
    json!({"ref": probe.own("a")})
}

/// Skips the check if the module is read-only.
async fn create(probe: &Probe<'_>, entry: &Value) -> CheckResult<()> {
    let answer = probe.call("secrets.create", entry).await?;
    skip_if(!answer.is_null(), format!("the module is read-only: {}", answer["reason"]))
}

/// Creates the check's connection until the check ends, and returns its version.
async fn scratch(probe: &Probe<'_>) -> CheckResult<Value> {
    create(probe, &connection(probe, fields())).await?;
    probe.defer("secrets.delete", named(probe));
    holds(probe, fields()).await
}

/// Checks that the connection has exactly these fields, and returns its version.
async fn holds(probe: &Probe<'_>, fields: Value) -> CheckResult<Value> {
    let mut record = probe.call("secrets.resolve", named(probe)).await?;
    ensure(record["fields"] == fields, format!("a record with the fields {fields}"), &record)?;
    Ok(record["version"].take())
}

async fn write_back(probe: &Probe<'_>, token: &str, version: &Value) -> CheckResult<Value> {
    let params =
        json!({"ref": probe.own("a"), "fields": {"token": token}, "expectedVersion": version});
    probe.call("secrets.writeBack", params).await
}

fn is_taken(answer: &Value) -> bool {
    answer["kind"] == "written" || answer["kind"] == "not_persisted"
}

async fn lock(probe: &Probe<'_>, name: &str, ttl_ms: u64) -> CheckResult<Value> {
    let answer =
        probe.call("secrets.lock", json!({"ref": probe.own(name), "ttlMs": ttl_ms})).await?;
    if !answer.is_null() {
        probe.defer("secrets.unlock", json!({"ref": probe.own(name), "token": answer["token"]}));
    }
    Ok(answer)
}

async fn unknown(probe: &Probe<'_>) -> CheckResult<()> {
    probe.expect("secrets.resolve", named(probe), Value::Null).await
}

async fn writable(probe: &Probe<'_>) -> CheckResult<()> {
    let promised = probe.call("secrets.assertWritable", named(probe)).await?;
    let done = probe.call("secrets.create", connection(probe, fields())).await?;
    if done.is_null() {
        probe.defer("secrets.delete", named(probe));
    } else {
        unknown(probe).await?;
    }
    let expected = format!("secrets.assertWritable to answer as secrets.create did, {done}");
    ensure(promised.is_null() == done.is_null(), expected, &promised)
}

async fn locks(probe: &Probe<'_>) -> CheckResult<()> {
    let unlock = async |token: &Value| {
        let params = json!({"ref": probe.own("a"), "token": token});
        probe.expect("secrets.unlock", params, Value::Null).await
    };
    let mut taken = concurrently(RACERS, async |_| lock(probe, "a", 60_000).await).await?;
    taken.retain(|answer| !answer.is_null());
    ensure(taken.len() == 1, "one of the racing callers to get the lock", &taken.len())?;
    let other = lock(probe, "b", 60_000).await?;
    ensure(!other.is_null(), "a token for another ref's lock", &other)?;
    unlock(&json!("wrong")).await?;
    let again = lock(probe, "a", 60_000).await?;
    ensure(again.is_null(), "null, since a wrong token frees nothing", &again)?;
    unlock(&taken[0]["token"]).await?;
    let again = lock(probe, "a", 60_000).await?;
    ensure(!again.is_null(), "a token, since the lock was freed", &again)
}

async fn lapses(probe: &Probe<'_>) -> CheckResult<()> {
    lock(probe, "a", 200).await?;
    let is_free = async || Ok(!lock(probe, "a", 200).await?.is_null());
    probe.eventually("a lock of 200 ms to end", is_free).await
}

async fn creates(probe: &Probe<'_>) -> CheckResult<()> {
    scratch(probe).await?;
    probe.fails("secrets.create", connection(probe, json!({"token": "other"})), None).await?;
    holds(probe, fields()).await.map(drop)
}

async fn lists(probe: &Probe<'_>) -> CheckResult<()> {
    let version = scratch(probe).await?;
    let install = entry(probe, "b", json!("install"), fields());
    create(probe, &install).await?;
    probe.defer("secrets.delete", json!({"ref": install["ref"]}));
    let all = probe.call("secrets.list", json!({})).await?;
    for (made, version) in [(connection(probe, fields()), Some(version)), (install, None)] {
        let listed = items(&all).iter().find(|listed| listed["ref"] == made["ref"]);
        let is_right = listed.is_some_and(|listed| {
            ["external", "binding"].iter().all(|&key| listed[key] == made[key])
                && version.is_none_or(|version| listed["version"] == version)
        });
        let expected =
            format!("the entry bound to {}, with its module and version", made["binding"]);
        ensure(is_right, expected, &listed)?;
    }
    Ok(())
}

async fn writes_back(probe: &Probe<'_>) -> CheckResult<()> {
    let before = scratch(probe).await?;
    let (answer, merged) =
        (write_back(probe, "new", &before).await?, json!({"token": "new", "Zone": "007"}));
    let is_merged = is_taken(&answer) && answer["record"]["fields"] == merged;
    ensure(is_merged, format!("a written record with the fields {merged}"), &answer)?;
    ensure(answer["record"]["version"] != before, "a new version", &answer)?;
    if answer["kind"] == "written" {
        let after = holds(probe, merged).await?;
        ensure(after == answer["record"]["version"], "the version that was written", &after)?;
    }
    Ok(())
}

async fn conflicts(probe: &Probe<'_>) -> CheckResult<()> {
    let (old, kept) = (scratch(probe).await?, json!({"token": "first", "Zone": "007"}));
    write_back(probe, "first", &old).await?;
    let answer = write_back(probe, "second", &old).await?;
    let is_conflict = answer["kind"] == "conflict" && answer["current"]["fields"] == kept;
    ensure(is_conflict, format!("a conflict, whose `current` has the fields {kept}"), &answer)?;
    holds(probe, kept).await.map(drop)
}

async fn race(probe: &Probe<'_>) -> CheckResult<()> {
    let version = scratch(probe).await?;
    let write = async |racer: usize| write_back(probe, &racer.to_string(), &version).await;
    let winners = concurrently(RACERS, write).await?.into_iter().filter(is_taken).count();
    ensure(winners == 1, "one of the write-backs to one version to be written", &winners)
}

async fn replaces(probe: &Probe<'_>) -> CheckResult<()> {
    let (before, new) = (scratch(probe).await?, json!({"key": "new"}));
    probe.expect("secrets.replace", connection(probe, new.clone()), Value::Null).await?;
    let after = holds(probe, new).await?;
    ensure(after != before, "a new version", &after)
}

async fn deletes(probe: &Probe<'_>) -> CheckResult<()> {
    create(probe, &connection(probe, fields())).await?;
    let version = holds(probe, fields()).await;
    probe.expect("secrets.delete", named(probe), Value::Null).await?;
    unknown(probe).await?;
    let answer = write_back(probe, "late", &version?).await?;
    ensure(answer["kind"] == "missing", "a write-back to answer `missing`", &answer)?;
    probe.fails("secrets.delete", named(probe), None).await
}
