//! The files slot. A module need not delete, so the documents are few, small and a scratch tenant's.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, concurrently, ensure, items};
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "files-ref": describes, "a put answers a ref with the name, type and size";
    "files-bytes": round_trip, "a document comes back byte for byte";
    "files-new-document": always_new, "every put makes a new document";
    "files-owner": owned, "only its tenant owns a document";
    "files-unknown-uri": unknown, "a URI that was never given opens nothing";
    "files-read": ranges, "a part of a document comes back with the document's size";
    "files-list": lists, "a tenant's documents are listed once each, a page at a time";
    "files-delete": deletes, "only its tenant deletes a document, which is then gone";
    "files-drafts": drafts, "a draft is no document until it is finished, and outlasts a sweep";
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
    delete_later(probe, uri);
    Ok(uri.into())
}

fn delete_later(probe: &Probe<'_>, uri: &str) {
    if probe.lists("files.delete") {
        probe.defer("files.delete", json!({"objectUri": uri, "tenant": probe.name}));
    }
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
    let stored = probe.call_expecting("files.put", document, expected).await?;
    delete_later(probe, stored["source"]["objectUri"].as_str().unwrap_or_default());
    Ok(())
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

async fn ranges(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("files.read")?;
    let uri = put(probe, b"abcde").await?;
    for (offset, part) in [(0, "ab"), (2, "cd"), (4, "e"), (5, "")] {
        let range = json!({"objectUri": uri, "offset": offset, "length": 2});
        let expected = json!({"bytes": BASE64_STANDARD.encode(part), "size": 5});
        probe.expect("files.read", range, expected).await?;
    }
    Ok(())
}

async fn lists(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("files.list")?;
    let mut uris = concurrently(3, async |_| put(probe, b"x").await).await?;
    let first = probe.call("files.list", json!({"tenant": probe.name, "limit": 2})).await?;
    ensure(first["next"].is_string(), "a `next` after 2 of 3 documents", &first)?;
    let rest = json!({"tenant": probe.name, "limit": 2, "after": first["next"]});
    let rest = probe.call_expecting("files.list", rest, json!({"next": null})).await?;
    let files = items(&first["files"]).iter().chain(items(&rest["files"]));
    let uri = |file: &Value| Some(file["ref"]["source"]["objectUri"].as_str()?.to_owned());
    let mut listed = Vec::from_iter(files.filter_map(uri));
    listed.sort();
    uris.sort();
    ensure(listed == uris, "each of 3 documents once", &listed)?;
    let theirs = json!({"tenant": probe.own("b"), "limit": 2});
    probe.expect("files.list", theirs, json!({"files": []})).await
}

async fn deletes(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("files.delete")?;
    let uri = put(probe, b"x").await?;
    let (ours, theirs) = (&probe.name, &probe.own("b"));
    for (tenant, is_deleted) in [(theirs, false), (ours, true), (ours, false)] {
        let file = json!({"objectUri": uri, "tenant": tenant});
        probe.expect("files.delete", file, json!(is_deleted)).await?;
        owns(probe, &uri, ours, tenant == theirs).await?;
    }
    Ok(())
}

async fn drafts(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("files.begin")?;
    let draft = json!({"tenant": probe.name, "name": "a.txt", "contentType": "text/plain"});
    let kept = probe.call("files.begin", &draft).await?;
    let uri = kept.as_str().unwrap_or_default();
    delete_later(probe, uri);
    for (offset, part) in [(0, "ab"), (2, "c")] {
        let part =
            json!({"objectUri": uri, "offset": offset, "bytes": BASE64_STANDARD.encode(part)});
        probe.call("files.write", part).await?;
    }
    owns(probe, uri, &probe.name, false).await?;
    probe.call("files.sweep", json!({})).await?;
    let expected = json!([{"name": "a.txt", "size": 3, "source": {"objectUri": uri}}]);
    probe.expect("files.finish", json!({"objectUris": [uri]}), expected).await?;
    opens(probe, uri, b"abc").await?;

    let dropped = probe.call("files.begin", &draft).await?;
    let file = json!({"objectUri": dropped, "tenant": probe.name});
    probe.expect("files.delete", file, json!(true)).await?;
    probe.fails("files.finish", json!({"objectUris": [dropped]}), None).await
}
