//! The files slot. Nothing can delete a document, so these are few, small and a scratch tenant's.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, at_once, ensure};
use crate::report::Checked;

pub const CASES: &[Case] = cases! {
    "files-ref": describes, "a put answers a ref with the name, type and size";
    "files-bytes": round_trip, "a document comes back byte for byte";
    "files-new-document": always_new, "every put makes a new document";
    "files-owner": owned, "only its tenant owns a document";
    "files-unknown-uri": unknown, "a URI that was never given opens nothing";
};

fn document(tenant: &str, bytes: &[u8]) -> Value {
    let bytes = BASE64_STANDARD.encode(bytes);
    json!({"tenant": tenant, "name": "Résumé 2.bin", "contentType": "application/x-test", "bytes": bytes})
}

/// Gives the URI.
async fn put(p: &Probe<'_>, bytes: &[u8]) -> Checked<String> {
    let stored = p.ask("files.put", document(&p.name, bytes)).await?;
    let uri = stored["source"]["objectUri"].as_str().unwrap_or_default();
    ensure(!uri.is_empty(), "a ref with a source.objectUri", &stored)?;
    Ok(uri.into())
}

async fn opens(p: &Probe<'_>, uri: &str, bytes: &[u8]) -> Checked<()> {
    let expected = json!({"bytes": BASE64_STANDARD.encode(bytes)});
    p.expect("files.open", json!({"objectUri": uri}), expected).await.map(drop)
}

async fn owns(p: &Probe<'_>, uri: &str, tenant: &str, owns: bool) -> Checked<()> {
    p.expect("files.owns", json!({"objectUri": uri, "tenant": tenant}), json!(owns)).await.map(drop)
}

async fn describes(p: &Probe<'_>) -> Checked<()> {
    let document = document(&p.name, b"seven b");
    let expected = json!({
        "__brand": "FileRef", "name": document["name"], "contentType": document["contentType"],
        "size": 7, "source": {"store": "document"},
    });
    p.expect("files.put", document, expected).await.map(drop)
}

async fn round_trip(p: &Probe<'_>) -> Checked<()> {
    for size in [0, 1, 2, 3, 70_001] {
        let bytes = Vec::from_iter((0..=255).rev().cycle().take(size));
        opens(p, &put(p, &bytes).await?, &bytes).await?;
    }
    Ok(())
}

async fn always_new(p: &Probe<'_>) -> Checked<()> {
    let uris = at_once(4, async |_| put(p, b"same").await).await?;
    ensure(BTreeSet::from_iter(&uris).len() == 4, "4 URIs from 4 equal puts", &uris)?;
    at_once(4, async |index| opens(p, &uris[index], b"same").await).await.map(drop)
}

async fn owned(p: &Probe<'_>) -> Checked<()> {
    let uri = put(p, b"x").await?;
    for tenant in [&p.name, &p.name.to_uppercase(), &p.own("b"), &p.run] {
        owns(p, &uri, tenant, *tenant == p.name).await?;
    }
    Ok(())
}

async fn unknown(p: &Probe<'_>) -> Checked<()> {
    let uri = p.own("never-given");
    owns(p, &uri, &p.name, false).await?;
    p.refuses("files.open", json!({"objectUri": uri}), None).await
}
