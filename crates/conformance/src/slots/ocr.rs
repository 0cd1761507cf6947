//! The OCR slot, which is given three small pages to read.

use base64::prelude::{BASE64_STANDARD, Engine};
use lf_protocol::code::UNSUPPORTED_TYPE;
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, ensure, ensure_cost};
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "ocr-image": reads(document(PNG, "image/png"), &LINES[..1]), "it reads a PNG";
    "ocr-pdf": reads(document(PDF, "application/pdf"), &LINES),
        "it reads each page of a scanned PDF, in order";
    "ocr-unsupported-type": unsupported, "plain text is refused";
    "ocr-prices": prices, "a page's price is not below zero";
};

const LINES: [&str; 2] = ["METAL VALVE", "HALF THE WHEAT"];
/// The first line, in black on white, 640 by 96 pixels.
const PNG: &[u8] = include_bytes!("scans/one-line.png");
/// A page for each line, which holds such a picture at 288 dpi and no text.
const PDF: &[u8] = include_bytes!("scans/two-pages.pdf");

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

async fn unsupported(probe: &Probe<'_>) -> CheckResult<()> {
    probe.fails("ocr.read", document(b"Plain words.", "text/plain"), Some(UNSUPPORTED_TYPE)).await
}

async fn prices(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("ocr.prices")?;
    let answer = probe.call("ocr.prices", json!({})).await?;
    ensure(answer["perPage"].as_f64() >= Some(0.0), "a perPage of 0 or more", &answer)
}
