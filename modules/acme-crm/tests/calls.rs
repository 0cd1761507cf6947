//! Calls the CRM's methods. Every result is also validated against the protocol.
#![cfg(test)]

use lf_kit::Service;
use lf_kit::protocol::{Answer, CallError, signature};
use serde_json::{Value, json};

struct Crm(Service);

impl Crm {
    async fn with_companies(names: &[&str]) -> Self {
        let crm = Self(lf_acme_crm::module().into_service().unwrap());
        for name in names {
            crm.call("createRecord", json!({"recordType": "Company", "fields": {"Name": name}}))
                .await;
        }
        crm
    }

    async fn attempt(&self, method: &str, params: Value) -> Result<Value, CallError> {
        let request = json!({"method": method, "params": params}).to_string();
        let body = self.0.answer(request.as_bytes(), None).await.unwrap();
        let outcome = Answer::parse(&body).unwrap().outcome;
        let result = outcome.map_err(|e| serde_json::from_str::<CallError>(e.get()).unwrap())?;
        signature(method).unwrap().check_result(result).unwrap();
        Ok(serde_json::from_str(result.get()).unwrap())
    }

    async fn call(&self, method: &str, params: Value) -> Value {
        self.attempt(method, params).await.unwrap()
    }

    async fn refuses(&self, method: &str, params: Value, path: &str) {
        let error = self.attempt(method, params).await.unwrap_err();
        assert_eq!((&*error.code, error.retryable), ("bad_request", false));
        assert!(error.message.starts_with(&format!("{method}: {path}: ")), "{error}");
    }

    async fn comment(&self, company: &str, text: &str) {
        self.call("createRecord", comment(company, text)).await;
    }
}

fn comment(company: &str, text: &str) -> Value {
    json!({"recordType": "Comment", "fields": {"Text": text}, "parentLinks": on(company)})
}

fn on(company: &str) -> Value {
    json!([{"recordType": "Company", "externalId": company, "edgeName": "Comments"}])
}

fn record(id: &str) -> Value {
    let kind = if id.starts_with("company") { "Company" } else { "Comment" };
    json!({"recordType": kind, "externalId": id})
}

fn walk(from: &str, edge: &str, cursor: &Value) -> Value {
    let position = json!({"identity": {"kind": "stable", "recordId": from}});
    json!({"position": position, "fieldId": edge, "cursor": cursor})
}

fn ids(related: &Value) -> Vec<&str> {
    let items = related.as_array().unwrap().iter();
    items.map(|item| item["position"]["identity"]["recordId"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_catalog_describes_what_it_lists() {
    let crm = Crm::with_companies(&[]).await;
    for entry in crm.call("listEntryPoints", json!({})).await.as_array().unwrap() {
        let slug = entry["typeId"].as_str().unwrap().to_lowercase();
        assert_eq!(entry["firesOn"], json!([format!("{slug}.created")]));
        assert_eq!(
            crm.call("describe", json!({"typeId": entry["typeId"]})).await["deletable"],
            true
        );
    }
    let edge = &crm.call("describe", json!({"typeId": "Company"})).await["references"][0];
    assert_eq!([&edge["awaitable"], &edge["watchable"], &edge["resolvesEmpty"]], [true; 3]);
    assert_eq!(crm.call("describe", json!({"typeId": "Deal"})).await, Value::Null);
    assert_eq!(crm.call("listEventTypes", json!({})).await[0]["tag"], "company.created");
}

#[tokio::test]
async fn a_company_is_updated_read_and_deleted_with_its_comments() {
    let crm = Crm::with_companies(&["Vireo"]).await;
    crm.comment("company-1", "approved").await;
    let mut update = record("company-1");
    update["fields"] = json!({"Description": "Robots"});
    let updated = crm.call("updateRecord", update.clone()).await;
    assert_eq!(updated["association"], "none");
    assert_eq!(updated["data"], json!({"Name": "Vireo", "Description": "Robots"}));
    let mut read = record("company-1");
    read["fieldIds"] = json!(["Description"]);
    assert_eq!(crm.call("readRecord", read).await, json!({"Description": "Robots"}));

    for _ in 0..2 {
        assert_eq!(crm.call("deleteRecord", record("company-1")).await, json!({}));
    }
    assert_eq!(crm.call("updateRecord", update).await, json!({"notFound": true}));
    assert_eq!(crm.call("readRecord", record("comment-1")).await, Value::Null);
    let next = json!({"recordType": "Company", "fields": {"Name": "Larch"}});
    assert_eq!(crm.call("createRecord", next).await["externalId"], "company-2");
}

#[tokio::test]
async fn a_bad_write_is_refused_and_changes_nothing() {
    let crm = Crm::with_companies(&["Vireo"]).await;
    for (fields, path) in [
        (json!({"Name": null}), "fields.Name"),
        (json!({"Name": 7}), "fields.Name"),
        (json!({"Name": "New", "Size": "big"}), "fields.Size"),
        (json!({"Name": "New", "Deck": "deck.pdf"}), "fields.Deck"),
        (json!({"Name": "New", "Deck": {"__brand": "FileRef"}}), "fields.Deck"),
    ] {
        let write = json!({"recordType": "Company", "externalId": "company-1", "fields": fields});
        crm.refuses("createRecord", write.clone(), path).await;
        crm.refuses("updateRecord", write, path).await;
    }
    crm.refuses("createRecord", json!({"recordType": "Deal", "fields": {}}), "recordType").await;
    crm.refuses("createRecord", json!({"recordType": "Comment", "fields": {}}), "parentLinks")
        .await;
    crm.refuses("createRecord", comment("company-01", "hi"), "parentLinks[0].externalId").await;
    assert_eq!(crm.call("readRecord", record("company-1")).await, json!({"Name": "Vireo"}));
    assert_eq!(crm.call("readRecord", record("company-2")).await, Value::Null);
}

#[tokio::test]
async fn a_comment_stays_with_its_company() {
    let crm = Crm::with_companies(&["Vireo", "Larch"]).await;
    crm.comment("company-1", "approved").await;
    for (company, association) in [("company-2", "unsupported"), ("company-1", "already")] {
        let mut update = comment(company, "edited");
        update["externalId"] = json!("comment-1");
        assert_eq!(crm.call("updateRecord", update).await["association"], association);
    }
}

#[tokio::test]
async fn a_field_comes_from_the_position_or_else_the_record() {
    let crm = Crm::with_companies(&["Vireo"]).await;
    for (identity, name) in [
        (json!({"kind": "stable", "recordId": "company-1", "data": {"Name": "Old"}}), json!("Old")),
        (json!({"kind": "stable", "recordId": "company-1", "data": {}}), json!("Vireo")),
        (json!({"kind": "stable", "recordId": "company-9"}), Value::Null),
        (json!({"kind": "unstable"}), Value::Null),
    ] {
        let params = json!({"position": {"identity": identity}, "fieldId": "Name"});
        assert_eq!(crm.call("getFieldValue", params).await, name);
    }
}

#[tokio::test]
async fn entities_match_only_on_the_constraints_given() {
    let crm = Crm::with_companies(&["Vireo", "Larch"]).await;
    let by = |field| json!({"any": [{"all": [{"field": field}]}]});
    for (constraints, count) in [(by("Name"), 1), (by("Description"), 0), (json!({}), 0)] {
        let params = json!({"recordType": "Company", "record": {"Name": "Larch"}, "constraints": constraints});
        let found = crm.call("resolveEntity", params).await;
        let found = found["candidates"].as_array().unwrap();
        assert_eq!(found.len(), count);
        assert!(found.iter().all(|candidate| candidate["externalId"] == "company-2"));
    }
}

#[tokio::test]
async fn paging_gives_each_company_once_in_order_while_they_are_deleted() {
    let crm = Crm::with_companies(&["Co"; 12]).await;
    let (mut seen, mut cursor, mut pages) = (Vec::new(), Value::Null, 0);
    while pages == 0 || !cursor.is_null() {
        let page = crm.call("iterateRelatedPage", walk("root", "Company", &cursor)).await;
        for id in ids(&page["items"]) {
            crm.call("deleteRecord", record(id)).await;
            seen.push(id.to_owned());
        }
        (cursor, pages) = (page["nextCursor"].clone(), pages + 1);
    }
    assert_eq!(seen, (1..=12).map(|n| format!("company-{n}")).collect::<Vec<_>>());
    assert_eq!(pages, 6);
}

#[tokio::test]
async fn a_cursor_belongs_to_its_walk() {
    let crm = Crm::with_companies(&["Vireo", "Larch"]).await;
    for company in ["company-1", "company-2", "company-1", "company-1"] {
        crm.comment(company, "hi").await;
    }
    let start = walk("company-1", "Comments", &Value::Null);
    let all = crm.call("getRelated", start.clone()).await;
    assert_eq!(ids(&all), ["comment-1", "comment-3", "comment-4"]);
    let cursor = crm.call("iterateRelatedPage", start).await["nextCursor"].take();
    let last = crm.call("iterateRelatedPage", walk("company-1", "Comments", &cursor)).await;
    assert_eq!((ids(&last["items"]), last.get("nextCursor")), (vec!["comment-4"], None));

    crm.refuses("iterateRelatedPage", walk("company-2", "Comments", &cursor), "cursor").await;
    for cursor in [cursor, json!(2), json!("next"), json!("after/company-3")] {
        crm.refuses("iterateRelatedPage", walk("root", "Company", &cursor), "cursor").await;
    }
}

#[tokio::test]
async fn a_wait_is_pending_then_lands_then_is_empty() {
    let crm = Crm::with_companies(&["Vireo"]).await;
    let wait = || crm.call("resolveAwait", json!({"recordId": "company-1", "edge": "Comments"}));
    assert_eq!(wait().await, json!({"status": "pending", "correlationKey": "thread:company-1"}));
    crm.comment("company-1", "approved").await;
    assert_eq!(
        wait().await["landings"],
        json!([{"recordId": "comment-1", "recordType": "Comment", "fields": {"Text": "approved"}}])
    );
    crm.call("deleteRecord", record("company-1")).await;
    assert_eq!(wait().await, json!({"status": "empty"}));
}

#[tokio::test]
async fn a_subscription_keeps_its_secret_until_it_is_removed() {
    let crm = Crm::with_companies(&[]).await;
    let at = |url| json!({"events": [], "callbackUrl": url});
    let first = crm.call("ensureEventSubscription", at("https://old.example")).await;
    assert_eq!(first["secret"].as_str().unwrap().len(), 64);
    assert_eq!(crm.call("ensureEventSubscription", at("https://new.example")).await, first);
    crm.call("removeEventSubscription", at("https://old.example")).await;
    assert_eq!(crm.call("ensureEventSubscription", at("https://new.example")).await, first);

    crm.call("removeEventSubscription", at("https://new.example")).await;
    let second = crm.call("ensureEventSubscription", at("https://new.example")).await;
    assert_eq!(second["externalId"], first["externalId"]);
    assert_ne!(second["secret"], first["secret"]);
}

#[tokio::test]
async fn a_delivery_gives_events_and_keys() {
    let crm = Crm::with_companies(&[]).await;
    let company = json!({"id": "company-3", "Name": "Larch Bio"});
    let delivery = json!({"raw": {"companies": [company]}});
    let event = json!({
        "payload": company, "externalId": "company-3", "tag": "company.created",
        "eventType": "company.created", "changeType": "create", "recordType": "Company",
    });
    assert_eq!(crm.call("preprocessInbound", delivery.clone()).await, json!({"events": [event]}));
    assert_eq!(crm.call("wakeKeys", delivery).await, json!(["thread:company-3"]));
    assert_eq!(crm.call("preprocessInbound", json!({"raw": {}})).await, json!({"events": []}));
    for raw in [json!("text"), json!({"companies": [{"Name": "No id"}]})] {
        crm.refuses("preprocessInbound", json!({"raw": raw}), "raw").await;
    }
}

#[tokio::test]
async fn polls_report_each_new_comment_once_and_catch_up() {
    let crm = Crm::with_companies(&["Vireo"]).await;
    let poll = |cursor: &Value| crm.call("poll", json!({"edge": "Comment", "cursor": cursor}));
    crm.comment("company-1", "old").await;
    let mut answer = poll(&Value::Null).await;
    assert_eq!(answer["arrivals"], json!([]));
    for _ in 0..101 {
        crm.comment("company-1", "new").await;
    }
    crm.call("deleteRecord", record("comment-2")).await;
    for (count, has_more) in [(99, true), (1, false), (0, false)] {
        answer = poll(&answer["cursor"]).await;
        assert_eq!(answer["arrivals"].as_array().unwrap().len(), count);
        assert_eq!(answer["pollAgainAt"].is_string(), has_more);
    }

    // The last poll came between the numbering of this comment and its storing.
    let late = poll(&json!({"last": 102, "missing": [7]})).await;
    assert_eq!(late["arrivals"][0]["identity"], "comment-7");
    crm.refuses("poll", json!({"edge": "Comment", "cursor": "next"}), "cursor").await;
    crm.refuses("poll", json!({"edge": "Thread"}), "edge").await;
    crm.refuses("poll", json!({"checkpoint": 1}), "edge").await;
}
