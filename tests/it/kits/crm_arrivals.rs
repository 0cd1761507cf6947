//! The listenable edges of `@lf/acme-crm`, under a real host.

use serde_json::{Value, json};

use super::crm::{company, deliver};
use super::push::claim;
use crate::harness::{Host, Project, eventually};

fn project(listens: &str) -> Project {
    Project::new().bundled().config(&format!("listens: {listens}"))
}

fn comment(host: &Host, company: &str, text: &str) {
    let on = json!([{"recordType": "Company", "externalId": company, "edgeName": "Comments"}]);
    let comment = json!({"recordType": "Comment", "fields": {"Text": text}, "parentLinks": on});
    host.call("acme_crm", "createRecord", comment).result();
}

fn identities(host: &Host, listen: &str) -> Vec<Value> {
    claim(host, listen).iter().map(|receipt| receipt["arrival"]["identity"].clone()).collect()
}

/// Starts an await that is pending, and gives the path that waits for its end.
fn pending(host: &Host, company: &str, edge: &str) -> String {
    let terms = json!({"module": "acme_crm", "recordId": company, "edge": edge});
    let wait = host.request("POST", "/v1/awaits", &terms.to_string()).expect(200).json();
    assert_eq!(wait["status"], "pending");
    format!("/v1/awaits/{}?wait=30s", wait["id"].as_str().unwrap())
}

#[test]
fn writes_are_pushed_to_listens_and_awaits() {
    let project = project(
        "{companies: {module: acme_crm, edge: Company}, events: {module: acme_crm},
          approvals: {module: acme_crm, edge: Thread, scope: company-1, where: {Text: approved}}}",
    );
    let host = project.up();
    for name in ["Vireo", "Larch", "Wren"] {
        host.call("acme_crm", "createRecord", company(name)).result();
    }
    let [commented, deleted] = ["company-1", "company-3"].map(|id| pending(&host, id, "Thread"));
    comment(&host, "company-2", "approved");
    comment(&host, "company-1", "soon");
    assert_eq!(host.request("GET", &commented, "").json()["landing"]["fields"]["Text"], "soon");
    comment(&host, "company-1", "approved");
    let third = json!({"recordType": "Company", "externalId": "company-3"});
    host.call("acme_crm", "deleteRecord", third).result();

    assert_eq!(host.request("GET", &deleted, "").json()["status"], "empty");
    assert_eq!(identities(&host, "companies"), ["company-1", "company-2", "company-3"]);
    assert_eq!(identities(&host, "approvals"), ["comment-3"]);
    assert_eq!(claim(&host, "events").len(), 3);
}

#[test]
fn comments_are_polled_for() {
    let project =
        project("{comments: {module: acme_crm, edge: Comment}}\npollEvery: {acme_crm: 1s}");
    let host = project.up();
    host.call("acme_crm", "createRecord", company("Vireo")).result();
    // A comment that is made before the first poll is older than the listen.
    eventually("a poll has brought a comment", || {
        comment(&host, "company-1", "hello");
        let receipts = claim(&host, "comments");
        receipts.iter().any(|receipt| receipt["arrival"]["landing"]["fields"]["Text"] == "hello")
    });
}

#[test]
fn mentions_come_by_webhook() {
    let project = project("{mentions: {module: acme_crm, edge: Mentions}}");
    let host = project.up();
    host.call("acme_crm", "createRecord", company("Vireo")).result();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    let mentioned = pending(&host, "company-1", "Mentions");

    let mention = json!({"id": "post-1", "company": "company-1", "Text": "in the news"});
    deliver(&project, &host, "webhook/Mentions", &json!({"mentions": [mention, mention]}));

    let landing = host.request("GET", &mentioned, "").json()["landing"].take();
    assert_eq!(landing["fields"], json!({"Text": "in the news"}));
    assert_eq!(identities(&host, "mentions"), ["post-1"]);
}
