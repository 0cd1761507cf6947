//! The loop guard, asked as a host asks it.

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Case;
use super::probe::{Probe, ensure};
use crate::report::{Checked, Miss};

pub const CASES: &[Case] = cases! {
    "guard-open": open, "it opens";
    "guard-echo": echoes, "an unchanged record is an echo, however it is spelled";
    "guard-changed": changed, "a changed record is no echo";
    "guard-only-the-writer": only_the_writer, "only that adapter, record and writer are silenced";
    "guard-last-write": last_write, "the last write counts";
    "guard-reopen": reopens, "opening again forgets nothing";
};

/// An adapter, a record's id and a writer.
type About = [&'static str; 3];

const USUAL: About = ["crm", "c1", "sync"];
const TYPE: &str = "Company";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Params<T> {
    adapter: String,
    external_id: &'static str,
    writer: &'static str,
    #[serde(flatten)]
    rest: T,
}

/// A record that is sent as it is spelled.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    record_type: &'static str,
    record: &'a RawValue,
}

#[derive(Serialize)]
struct Current<'a> {
    current: Record<'a>,
}

fn params<T>(p: &Probe<'_>, [adapter, external_id, writer]: About, rest: T) -> Params<T> {
    Params { adapter: p.own(adapter), external_id, writer, rest }
}

fn record(text: &str) -> Checked<Record<'_>> {
    let record = serde_json::from_str(text).map_err(|why| Miss::fail("JSON to send", why))?;
    Ok(Record { record_type: TYPE, record })
}

async fn write(p: &Probe<'_>, text: &str) -> Checked<()> {
    p.ask("guard.recordWrite", params(p, USUAL, record(text)?)).await.map(drop)
}

/// Asks about an event, and again with the record if the guard wants it read.
async fn judges(p: &Probe<'_>, about: About, now: &str, echo: bool, what: &str) -> Checked<()> {
    let mut answer = p.ask("guard.isEcho", params(p, about, ())).await?;
    if !answer["read"].is_null() {
        ensure(
            answer["read"]["recordType"] == TYPE,
            "a read of the written type, Company",
            &answer,
        )?;
        answer = p.ask("guard.isEcho", params(p, about, Current { current: record(now)? })).await?;
    }
    ensure(answer["echo"] == echo, format!(r#"{{"echo":{echo}}} for {what}"#), &answer)
}

async fn open(p: &Probe<'_>) -> Checked<()> {
    p.ask("guard.open", json!({"settings": p.settings})).await.map(drop)
}

async fn echoes(p: &Probe<'_>) -> Checked<()> {
    write(p, r#"{"Name": "é", "Size": {"a": 1, "b": 2}}"#).await?;
    let respelled = r#"{"Size":{"b":2.0,"a":1},"Name":"\u00e9"}"#;
    judges(p, USUAL, respelled, true, "the written record, spelled otherwise").await?;
    judges(p, USUAL, respelled, true, "a second event about the unchanged record").await
}

async fn changed(p: &Probe<'_>) -> Checked<()> {
    let written = r#"{"n": 9007199254740993}"#;
    for now in [r#"{"n": 9007199254740992}"#, "{}", "null"] {
        write(p, written).await?;
        judges(p, USUAL, now, false, &format!("{now} after a write of {written}")).await?;
    }
    Ok(())
}

async fn only_the_writer(p: &Probe<'_>) -> Checked<()> {
    judges(p, USUAL, "{}", false, "a record that nobody wrote").await?;
    write(p, "{}").await?;
    judges(p, ["bank", "c1", "sync"], "{}", false, "another adapter's record").await?;
    judges(p, ["crm", "c2", "sync"], "{}", false, "another record").await?;
    judges(p, ["crm", "c1", "audit"], "{}", false, "another writer").await?;
    judges(p, USUAL, "{}", true, "the writer of the record").await
}

async fn last_write(p: &Probe<'_>) -> Checked<()> {
    write(p, r#"{"n": 1}"#).await?;
    write(p, r#"{"n": 2}"#).await?;
    judges(p, USUAL, r#"{"n": 2}"#, true, "the later of two writes").await?;
    judges(p, USUAL, r#"{"n": 1}"#, false, "the earlier of two writes").await
}

async fn reopens(p: &Probe<'_>) -> Checked<()> {
    write(p, "{}").await?;
    open(p).await?;
    judges(p, USUAL, "{}", true, "a write from before guard.open").await
}
