//! The checks of the judge. A ruling is prescribed only where no other would be reasonable.

use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, ensure, ensure_cost};
use crate::report::{CheckResult, skip_if};

pub const CASES: &[Case] = cases! {
    "judge-no-candidates": no_candidates, "with no candidates, it rules to create";
    "judge-exact-match": exact_match, "it picks the only candidate that is equal";
    "judge-close-call": close_call, "in a close call it picks a candidate, or none";
};

async fn arbitrate(probe: &Probe<'_>, names: &[&str]) -> CheckResult<Value> {
    let candidate =
        |name| json!({"adapterType": probe.name, "externalId": name, "data": {"Name": name}});
    let params = json!({
        "asserted": {"Name": "Acme"}, "candidates": Vec::from_iter(names.iter().map(candidate)),
        "recordType": "Company", "constraints": {"any": [{"all": [{"field": "Name"}]}]},
        "languageVersion": "1",
    });
    let ruling = probe.call("judge.arbitrate", params).await?;
    let is_consistent = ruling["judgeUnavailable"].is_null() || ruling["index"].is_null();
    ensure(is_consistent, "no index beside judgeUnavailable", &ruling)?;
    ensure_cost(&ruling).map(|()| ruling)
}

async fn no_candidates(probe: &Probe<'_>) -> CheckResult<()> {
    let ruling = arbitrate(probe, &[]).await?;
    ensure(ruling["index"].is_null(), "an index of null among no candidates", &ruling)
}

async fn exact_match(probe: &Probe<'_>) -> CheckResult<()> {
    let ruling = arbitrate(probe, &["Harbour Bakery", "Acme", "Northern Rail"]).await?;
    let reason = &ruling["judgeUnavailable"];
    skip_if(reason.is_string(), format!("it could not decide: {reason}"))?;
    ensure(ruling["index"] == 1, "index 1, the only candidate with the asserted name", &ruling)
}

async fn close_call(probe: &Probe<'_>) -> CheckResult<()> {
    let ruling = arbitrate(probe, &["Acme Ltd", "Acme Inc"]).await?;
    let index = &ruling["index"];
    ensure(index.is_null() || *index == 0 || *index == 1, "an index of 0, 1 or null", &ruling)
}
