//! The OCR slot, which is given three small pages to read.

use base64::prelude::{BASE64_STANDARD, Engine};
use lf_protocol::code::UNSUPPORTED_TYPE;
use serde_json::{Value, json};

use super::case::{Case, cases};
use super::probe::{Probe, ensure, ensure_cost};
use super::scans;
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "ocr-image": image, "it reads a PNG";
    "ocr-pdf": pdf, "it reads each page of a scanned PDF, in order";
    "ocr-unsupported-type": unsupported, "plain text is refused";
    "ocr-prices": prices, "a page's price is not below zero";
};

const LINES: [&str; 2] = ["METAL VALVE", "HALF THE WHEAT"];

fn document(bytes: &[u8], content_type: &str) -> Value {
    let bytes = BASE64_STANDARD.encode(bytes);
    json!({"contentType": content_type, "label": "lf.conformance", "bytes": bytes})
}

/// A reader may space, case and decorate the words as it likes.
async fn reads(probe: &Probe<'_>, document: Value, lines: &[&str]) -> CheckResult<()> {
    let answer = probe.call_expecting("ocr.read", document, json!({"pages": lines.len()})).await?;
    let text = answer["text"].as_str().unwrap_or_default().to_uppercase();
    let letters = text.replace(|c: char| !c.is_alphabetic(), "");
    let rest = lines.iter().try_fold(letters.as_str(), |rest, line| {
        rest.split_once(&line.replace(' ', "")).map(|(_, after)| after)
    });
    ensure(rest.is_some(), format!("the text {}", lines.join(", then ")), &answer["text"])?;
    ensure_cost(&answer)
}

async fn image(probe: &Probe<'_>) -> CheckResult<()> {
    reads(probe, document(&scans::png(LINES[0]), "image/png"), &LINES[..1]).await
}

async fn pdf(probe: &Probe<'_>) -> CheckResult<()> {
    reads(probe, document(&scans::pdf(&LINES), "application/pdf"), &LINES).await
}

async fn unsupported(probe: &Probe<'_>) -> CheckResult<()> {
    probe.refuses("ocr.read", document(b"Plain words.", "text/plain"), Some(UNSUPPORTED_TYPE)).await
}

async fn prices(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("ocr.prices")?;
    let answer = probe.call("ocr.prices", json!({})).await?;
    ensure(answer["perPage"].as_f64() >= Some(0.0), "a perPage of 0 or more", &answer)
}
