//! The checks of the loop guard, which call it as a host does.

use lf_protocol::slots::{Current, IsEcho, RecordWrite};

use super::probe::{Case, Probe, cases, ensure, verbatim};
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "guard-open": Probe::open("guard.open"), "it opens";
    "guard-echo": echoes, "an unchanged record is an echo";
    "guard-changed": changed, "a changed record is no echo";
    "guard-only-the-writer": only_the_writer, "only that adapter, record and writer are silenced";
    "guard-last-write": last_write, "the last write counts";
    "guard-reopen": reopens, "opening again forgets nothing";
};

/// An adapter, a record's id and a writer.
type Subject = [&'static str; 3];

const USUAL: Subject = ["crm", "c1", "sync"];
const TYPE: &str = "Company";

async fn write(probe: &Probe<'_>, text: &str) -> CheckResult<()> {
    let [adapter, external_id, writer] = USUAL.map(String::from);
    let (adapter, record) = (probe.own(adapter), verbatim(text)?);
    let write = RecordWrite { adapter, external_id, writer, record_type: TYPE.into(), record };
    probe.call("guard.recordWrite", write).await.map(drop)
}

/// Asks about an event, and again with the record if the guard wants it read.
async fn expect_echo(
    probe: &Probe<'_>,
    subject: Subject,
    now: &str,
    echo: bool,
    what: &str,
) -> CheckResult<()> {
    probe.needs("guard.isEcho")?;
    let [adapter, external_id, writer] = subject.map(String::from);
    let mut question = IsEcho { adapter: probe.own(adapter), external_id, writer, current: None };
    let mut answer = probe.call("guard.isEcho", &question).await?;
    if !answer["read"].is_null() {
        let reads_type = answer["read"]["recordType"] == TYPE;
        ensure(reads_type, "a read of the written type, Company", &answer)?;
        question.current = Some(Current { record_type: TYPE.into(), record: verbatim(now)? });
        answer = probe.call("guard.isEcho", &question).await?;
    }
    ensure(answer["echo"] == echo, format!(r#"{{"echo":{echo}}} for {what}"#), &answer)
}

async fn echoes(probe: &Probe<'_>) -> CheckResult<()> {
    let written = r#"{"Name": "é", "Size": {"a": 1, "b": 2}}"#;
    write(probe, written).await?;
    expect_echo(probe, USUAL, written, true, "the written record").await?;
    expect_echo(probe, USUAL, written, true, "a second event about the unchanged record").await?;
    if probe.is_bundled() {
        let respelled = r#"{"Size":{"b":2.0,"a":1},"Name":"\u00e9"}"#;
        expect_echo(probe, USUAL, respelled, true, "the written record, spelled otherwise").await?;
    }
    Ok(())
}

async fn changed(probe: &Probe<'_>) -> CheckResult<()> {
    // The contract does not ask a guard to tell apart numbers that a float would round alike.
    let [written, near] = match probe.is_bundled() {
        true => [r#"{"n": 9007199254740993}"#, r#"{"n": 9007199254740992}"#],
        false => [r#"{"n": 3}"#, r#"{"n": 2}"#],
    };
    for now in [near, "{}", "null"] {
        write(probe, written).await?;
        expect_echo(probe, USUAL, now, false, &format!("{now} after a write of {written}")).await?;
    }
    Ok(())
}

async fn only_the_writer(probe: &Probe<'_>) -> CheckResult<()> {
    expect_echo(probe, USUAL, "{}", false, "a record that nobody wrote").await?;
    write(probe, "{}").await?;
    expect_echo(probe, ["bank", "c1", "sync"], "{}", false, "another adapter's record").await?;
    expect_echo(probe, ["crm", "c2", "sync"], "{}", false, "another record").await?;
    expect_echo(probe, ["crm", "c1", "audit"], "{}", false, "another writer").await?;
    expect_echo(probe, USUAL, "{}", true, "the writer of the record").await
}

async fn last_write(probe: &Probe<'_>) -> CheckResult<()> {
    write(probe, r#"{"n": 1}"#).await?;
    write(probe, r#"{"n": 2}"#).await?;
    expect_echo(probe, USUAL, r#"{"n": 2}"#, true, "the later of two writes").await?;
    expect_echo(probe, USUAL, r#"{"n": 1}"#, false, "the earlier of two writes").await
}

async fn reopens(probe: &Probe<'_>) -> CheckResult<()> {
    write(probe, "{}").await?;
    probe.open("guard.open").await?;
    expect_echo(probe, USUAL, "{}", true, "a write from before guard.open").await
}
