//! The judge. Only where no opinion could differ is its ruling prescribed.

use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, ensure, ensure_cost};
use crate::report::{Checked, Miss};

pub const CASES: &[Case] = cases! {
    "judge-no-candidates": no_candidates, "with no candidates, it rules to create";
    "judge-exact-match": exact_match, "it picks the only candidate that is equal";
    "judge-close-call": close_call, "in a close call it picks a candidate, or none";
};

async fn arbitrate(p: &Probe<'_>, names: &[&str]) -> Checked<Value> {
    let candidate =
        |name| json!({"adapterType": p.name, "externalId": name, "data": {"Name": name}});
    let params = json!({
        "asserted": {"Name": "Acme"}, "candidates": Vec::from_iter(names.iter().map(candidate)),
        "recordType": "Company", "constraints": {"any": [{"all": [{"field": "Name"}]}]},
        "languageVersion": "1",
    });
    let ruling = p.ask("judge.arbitrate", params).await?;
    let is_consistent = ruling["judgeUnavailable"].is_null() || ruling["index"].is_null();
    ensure(is_consistent, "no index beside judgeUnavailable", &ruling)?;
    ensure_cost(&ruling).map(|()| ruling)
}

async fn no_candidates(p: &Probe<'_>) -> Checked<()> {
    let ruling = arbitrate(p, &[]).await?;
    ensure(ruling["index"].is_null(), "an index of null among no candidates", &ruling)
}

async fn exact_match(p: &Probe<'_>) -> Checked<()> {
    let ruling = arbitrate(p, &["Harbour Bakery", "Acme", "Northern Rail"]).await?;
    if ruling["judgeUnavailable"].is_string() {
        return Err(Miss::skip(format!("it could not decide: {}", ruling["judgeUnavailable"])));
    }
    ensure(ruling["index"] == 1, "index 1, the only candidate with the asserted name", &ruling)
}

async fn close_call(p: &Probe<'_>) -> Checked<()> {
    let ruling = arbitrate(p, &["Acme Ltd", "Acme Inc"]).await?;
    let index = &ruling["index"];
    ensure(index.is_null() || *index == 0 || *index == 1, "an index of 0, 1 or null", &ruling)
}
