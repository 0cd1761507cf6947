//! The files slot. Nothing can delete a document, so these are few, small and a scratch tenant's.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, concurrently, ensure};
use crate::report::CheckResult;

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

/// Stores a document, and returns its URI.
async fn put(probe: &Probe<'_>, bytes: &[u8]) -> CheckResult<String> {
    let stored = probe.call("files.put", document(&probe.name, bytes)).await?;
    let uri = stored["source"]["objectUri"].as_str().unwrap_or_default();
    ensure(!uri.is_empty(), "a ref with a source.objectUri", &stored)?;
    Ok(uri.into())
}

async fn opens(probe: &Probe<'_>, uri: &str, bytes: &[u8]) -> CheckResult<()> {
    let expected = json!({"bytes": BASE64_STANDARD.encode(bytes)});
    probe.expect("files.open", json!({"objectUri": uri}), expected).await
}

async fn owns(probe: &Probe<'_>, uri: &str, tenant: &str, owns: bool) -> CheckResult<()> {
    probe.expect("files.owns", json!({"objectUri": uri, "tenant": tenant}), json!(owns)).await
}

async fn describes(probe: &Probe<'_>) -> CheckResult<()> {
    let document = document(&probe.name, b"seven b");
    let expected = json!({
        "__brand": "FileRef", "name": document["name"], "contentType": document["contentType"],
        "size": 7, "source": {"store": "document"},
    });
    probe.expect("files.put", document, expected).await
}

async fn round_trip(probe: &Probe<'_>) -> CheckResult<()> {
    for size in [0, 1, 2, 3, 70_001] {
        let bytes = Vec::from_iter((0..=255).rev().cycle().take(size));
        opens(probe, &put(probe, &bytes).await?, &bytes).await?;
    }
    Ok(())
}

async fn always_new(probe: &Probe<'_>) -> CheckResult<()> {
    let uris = concurrently(4, async |_| put(probe, b"same").await).await?;
    ensure(BTreeSet::from_iter(&uris).len() == 4, "4 URIs from 4 equal puts", &uris)?;
    concurrently(4, async |index| opens(probe, &uris[index], b"same").await).await.map(drop)
}

async fn owned(probe: &Probe<'_>) -> CheckResult<()> {
    let uri = put(probe, b"x").await?;
    for tenant in [&probe.name, &probe.name.to_uppercase(), &probe.own("b"), &probe.run] {
        owns(probe, &uri, tenant, *tenant == probe.name).await?;
    }
    Ok(())
}

async fn unknown(probe: &Probe<'_>) -> CheckResult<()> {
    let uri = probe.own("never-given");
    owns(probe, &uri, &probe.name, false).await?;
    probe.fails("files.open", json!({"objectUri": uri}), None).await
}
