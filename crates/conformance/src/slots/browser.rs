//! The browser. Its pages are set as content, so it needs no network.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, ensure};
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "browser-open": opens, "a session opens, with a deadline, and closes";
    "browser-content": page_gives("title", &[], json!("One")),
        "a page has the title of the content that was set";
    "browser-evaluate": page_gives("evaluate", &["6 * 7"], json!(42)),
        "an expression is evaluated";
    "browser-locators": locators, "a locator counts, reads, fills and clicks";
    "browser-screenshot": renders("screenshot", "a PNG or a JPEG", &[b"\x89PNG", b"\xff\xd8\xff"]),
        "a screenshot is a PNG or a JPEG";
    "browser-pdf": renders("pdf", "a PDF", &[b"%PDF-"]), "a page prints as a PDF";
    "browser-two-sessions": two_sessions, "two sessions keep their own pages";
    "browser-closed": closed, "an ended session answers session_closed";
};

const FORM: &str = "<ul><li>a</li><li>b</li></ul><input><p>before</p><button \
    onclick=\"document.querySelector('p').textContent = document.querySelector('input').value\"\
    >Copy</button>";

/// Opens a session, which lasts as long as the check.
async fn open(probe: &Probe<'_>) -> CheckResult<Value> {
    let opened = probe.call("browser.open", json!({})).await?;
    probe.defer("browser.close", json!({"session": opened["session"]}));
    Ok(opened)
}

fn op(opened: &Value, op: &str, args: &[&str]) -> Value {
    json!({"session": opened["session"], "op": op, "args": args})
}

/// Opens a session whose page has this title.
async fn page(probe: &Probe<'_>, title: &str) -> CheckResult<Value> {
    let opened = open(probe).await?;
    let html = format!("<title>{title}</title>{FORM}");
    probe.call("browser.page", op(&opened, "setContent", &[&html])).await?;
    Ok(opened)
}

async fn gives(probe: &Probe<'_>, op: Value, value: Value) -> CheckResult<()> {
    probe.expect("browser.page", op, json!({"value": value})).await
}

async fn renders(probe: &Probe<'_>, name: &str, what: &str, magic: &[&[u8]]) -> CheckResult<()> {
    let answer = probe.call("browser.page", op(&page(probe, "One").await?, name, &[])).await?;
    let bytes = BASE64_STANDARD.decode(answer["bytes"].as_str().unwrap_or_default());
    let is_one = bytes.is_ok_and(|bytes| magic.iter().any(|magic| bytes.starts_with(magic)));
    ensure(is_one, format!("`bytes` to be the base64 of {what}"), &answer)
}

async fn opens(probe: &Probe<'_>) -> CheckResult<()> {
    let opened = open(probe).await?;
    let is_live = opened["session"] != "" && opened["deadlineMs"].as_u64() > Some(0);
    ensure(is_live, "a session's name, and a deadlineMs above 0", &opened)
}

async fn page_gives(probe: &Probe<'_>, name: &str, args: &[&str], value: Value) -> CheckResult<()> {
    gives(probe, op(&page(probe, "One").await?, name, args), value).await
}

async fn locators(probe: &Probe<'_>) -> CheckResult<()> {
    let opened = page(probe, "One").await?;
    let at = |selector: &str, name, args: &[&str]| {
        let mut params = op(&opened, name, args);
        params["locator"] = json!([{"selector": selector}]);
        params
    };
    gives(probe, at("li", "count", &[]), json!(2)).await?;
    gives(probe, at("p", "textContent", &[]), json!("before")).await?;
    probe.call("browser.page", at("input", "fill", &["after"])).await?;
    probe.call("browser.page", at("button", "click", &[])).await?;
    gives(probe, at("p", "textContent", &[]), json!("after")).await
}

async fn two_sessions(probe: &Probe<'_>) -> CheckResult<()> {
    let (one, two) = (page(probe, "One").await?, page(probe, "Two").await?);
    gives(probe, op(&one, "title", &[]), json!("One")).await?;
    gives(probe, op(&two, "title", &[]), json!("Two")).await
}

async fn closed(probe: &Probe<'_>) -> CheckResult<()> {
    let opened = probe.call("browser.open", json!({})).await?;
    probe.call("browser.close", json!({"session": opened["session"]})).await?;
    probe.fails("browser.page", op(&opened, "title", &[]), Some("session_closed")).await
}
