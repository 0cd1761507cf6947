//! The browser. Its pages are set as content, so it needs no network.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, ensure};
use crate::report::Checked;

pub const CASES: &[Case] = cases! {
    "browser-open": opens, "a session opens, with a deadline, and closes";
    "browser-content": content, "a page has the title of the content that was set";
    "browser-evaluate": evaluates, "an expression is evaluated";
    "browser-locators": locators, "a locator counts, reads, fills and clicks";
    "browser-screenshot": screenshot, "a screenshot is a PNG or a JPEG";
    "browser-pdf": pdf, "a page prints as a PDF";
    "browser-two-sessions": two_sessions, "two sessions keep their own pages";
    "browser-closed": closed, "an ended session answers session_closed";
};

const FORM: &str = "<ul><li>a</li><li>b</li></ul><input><p>before</p><button \
    onclick=\"document.querySelector('p').textContent = document.querySelector('input').value\"\
    >Copy</button>";

/// Opens a session, which the caller must close.
async fn open(p: &Probe<'_>) -> Checked<Value> {
    p.ask("browser.open", json!({})).await
}

fn close(opened: &Value) -> Value {
    json!({"session": opened["session"]})
}

fn op(opened: &Value, op: &str, args: &[&str]) -> Value {
    json!({"session": opened["session"], "op": op, "args": args})
}

/// A session with this title, which lasts as long as the check.
async fn page(p: &Probe<'_>, title: &str) -> Checked<Value> {
    let opened = open(p).await?;
    p.defer("browser.close", close(&opened));
    let html = format!("<title>{title}</title>{FORM}");
    p.ask("browser.page", op(&opened, "setContent", &[&html])).await?;
    Ok(opened)
}

async fn gives(p: &Probe<'_>, op: Value, value: Value) -> Checked<()> {
    p.expect("browser.page", op, json!({"value": value})).await.map(drop)
}

async fn renders(p: &Probe<'_>, name: &str, what: &str, magic: &[&[u8]]) -> Checked<()> {
    let answer = p.ask("browser.page", op(&page(p, "One").await?, name, &[])).await?;
    let bytes = BASE64_STANDARD.decode(answer["bytes"].as_str().unwrap_or_default());
    let is_one = bytes.is_ok_and(|bytes| magic.iter().any(|magic| bytes.starts_with(magic)));
    ensure(is_one, format!("`bytes` to be the base64 of {what}"), &answer)
}

async fn opens(p: &Probe<'_>) -> Checked<()> {
    let opened = open(p).await?;
    p.defer("browser.close", close(&opened));
    let is_live = opened["session"] != "" && opened["deadlineMs"].as_u64() > Some(0);
    ensure(is_live, "a session's name, and a deadlineMs above 0", &opened)
}

async fn content(p: &Probe<'_>) -> Checked<()> {
    gives(p, op(&page(p, "One").await?, "title", &[]), json!("One")).await
}

async fn evaluates(p: &Probe<'_>) -> Checked<()> {
    gives(p, op(&page(p, "One").await?, "evaluate", &["6 * 7"]), json!(42)).await
}

async fn locators(p: &Probe<'_>) -> Checked<()> {
    let opened = page(p, "One").await?;
    let at = |selector: &str, name, args: &[&str]| {
        let mut params = op(&opened, name, args);
        params["locator"] = json!([{"selector": selector}]);
        params
    };
    gives(p, at("li", "count", &[]), json!(2)).await?;
    gives(p, at("p", "textContent", &[]), json!("before")).await?;
    p.ask("browser.page", at("input", "fill", &["after"])).await?;
    p.ask("browser.page", at("button", "click", &[])).await?;
    gives(p, at("p", "textContent", &[]), json!("after")).await
}

async fn screenshot(p: &Probe<'_>) -> Checked<()> {
    renders(p, "screenshot", "a PNG or a JPEG", &[b"\x89PNG", b"\xff\xd8\xff"]).await
}

async fn pdf(p: &Probe<'_>) -> Checked<()> {
    renders(p, "pdf", "a PDF", &[b"%PDF-"]).await
}

async fn two_sessions(p: &Probe<'_>) -> Checked<()> {
    let (one, two) = (page(p, "One").await?, page(p, "Two").await?);
    gives(p, op(&one, "title", &[]), json!("One")).await?;
    gives(p, op(&two, "title", &[]), json!("Two")).await
}

async fn closed(p: &Probe<'_>) -> Checked<()> {
    let opened = open(p).await?;
    p.ask("browser.close", close(&opened)).await?;
    p.refuses("browser.page", op(&opened, "title", &[]), Some("session_closed")).await
}
