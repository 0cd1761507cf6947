//! `lf_kit::testing`, as a module's author uses it.

#![cfg(test)]

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::Full;
use lf_kit::methods::{CreateRecord, FileRef, Record};
use lf_kit::protocol::{CallError, Manifest};
use lf_kit::testing::{Response, TestModule};
use lf_kit::{Ctx, Error, Module, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

/// A module under test whose method `run` is `handler`. It declares all that the tests use.
fn running<F>(handler: impl Fn(Ctx, Value) -> F + Send + Sync + 'static) -> TestModule
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    let declare = |manifest: &mut Manifest| {
        manifest.settings = typed(json!([{"name": "url"}]));
        manifest.credentials =
            typed(json!([{"name": "login", "kind": "static", "fields": [{"name": "session"}]}]));
        (manifest.host_limits, manifest.host_models) = (true, true);
    };
    let refresh = |_, _: Value| async { Ok(json!({"fields": {"session": "fresh"}})) };
    let module = Module::adapter("crm").declare(declare).method("refreshCredential", refresh);
    TestModule::new(module.method("run", handler)).unwrap()
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    from_value(value).unwrap()
}

async fn run(module: &TestModule) -> Result<Value, CallError> {
    module.call("run", json!({})).await
}

#[track_caller]
fn assert_fails(outcome: Result<Value, CallError>, reason: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(reason), "{error}");
}

#[tokio::test]
async fn each_module_has_its_own_state_and_its_calls_interleave() {
    let count = |ctx: Ctx, _| async move {
        Ok(ctx.kv().update("count", |count| count.unwrap_or(0_u64) + 1).await?.into())
    };
    let (seeded, empty) = (running(count), running(count));
    seeded.set_kv("count", 10);
    join_all([&seeded, &seeded, &seeded, &empty].map(run)).await;
    assert_eq!(seeded.activity().kv["count"], 13);
    assert_eq!(empty.activity().kv["count"], 1);

    let racy = running(|ctx, _| async move {
        let count = ctx.kv().get("count").await?.unwrap_or(0_u64) + 1;
        ctx.kv().set("count", &count).await.map(Value::from)
    });
    join_all([&racy, &racy].map(run)).await;
    assert_eq!(racy.activity().kv["count"], 1);
}

#[tokio::test]
async fn the_state_is_paged_and_compared_as_a_hosts_is() {
    let module = running(|ctx, _| async move {
        let kv = ctx.kv();
        let first = kv.page::<Value>("a/", None, Some(1)).await?;
        let last = kv.page::<Value>("a/", first.next.as_deref(), Some(1)).await?;
        let over_null = kv.compare_and_set("a/2", None, &0).await?;
        Ok(json!([first.next, last.entries, last.next, over_null, kv.delete("b").await?]))
    });
    for key in ["b", "a/2", "a/1"] {
        module.set_kv(key, Value::Null);
    }
    let expected = json!(["a/1", [{"key": "a/2", "value": null}], null, false, true]);
    assert_eq!(run(&module).await.unwrap(), expected);
}

#[tokio::test]
async fn pushes_are_kept_and_malformed_ones_refused() {
    let module = running(|ctx, params| async move {
        ctx.emit_as(&[&params["event"]], "acme").await?;
        ctx.arrive(&[&params["arrival"]], None).await?;
        ctx.wake(&["a"]).await?;
        ctx.invalidate_plugin("slugify", None).await?;
        ctx.log("done");
        Ok(Value::Null)
    });
    let push = |event, arrival| module.call("run", json!({"event": event, "arrival": arrival}));
    let arrival = json!({"edge": "Deal", "identity": "1", "landing": {"fields": {}}});
    push(json!({"payload": 1}), arrival.clone()).await.unwrap();
    assert_fails(push(json!({"tag": "a"}), json!({})).await, "events[0]: payload: missing");
    let activity = module.activity();
    assert_eq!(activity.emitted, [json!({"payload": 1, "using": "acme"})]);
    assert_eq!(activity.arrived, [arrival]);
    assert_eq!(activity.woken, ["a"]);
    assert_eq!(activity.invalidated, [json!({"plugin": "slugify"})]);
    assert_eq!(activity.logs, ["run: done"]);
    assert_fails(push(json!({"payload": 1}), json!({"edge": "Deal"})).await, "landing: missing");
}

#[tokio::test]
async fn params_are_filled_in_and_results_checked() {
    let create = |_, params: Value| async move {
        let id = &params["fields"]["id"];
        Ok(json!({"adapterType": "crm", "externalId": id, "data": params["mutationContext"]}))
    };
    let module = TestModule::new(Module::adapter("crm").method("createRecord", create)).unwrap();
    module.set_time(UNIX_EPOCH);
    let params = |id: Value| json!({"recordType": "Deal", "fields": {"id": id}});
    let created = module.call("createRecord", params("1".into())).await.unwrap();
    assert_eq!(created["data"]["occurredAt"], "1970-01-01T00:00:00.000Z");
    let fields = typed(json!({"id": "2"}));
    let create = CreateRecord { record_type: "Deal".into(), fields, ..Default::default() };
    let Record { external_id, .. } = module.send(create).await.unwrap();
    assert_eq!(external_id, "2");
    assert_fails(module.call("createRecord", params(1.into())).await, "invalid_result");
    assert_fails(module.call("createRecord", json!({})).await, "bad_request");
    assert_fails(run(&module).await, "method_not_implemented");
    module.set_credential("login", []);
    assert_fails(run(&module).await, "`credentials`");
    module.set_setting("url", "x");
    assert_fails(run(&module).await, "`settings`");
}

#[tokio::test]
async fn what_is_added_to_an_answer_counts_even_if_the_call_fails() {
    let module = running(|ctx, _| async move {
        let session = &ctx.credential().unwrap().fields["session"];
        ctx.update_credential([("session", format!("{session}+"))])?;
        ctx.charge(1500, "lookup");
        ctx.retry_after(Duration::from_secs(2));
        ctx.permit().await?.throttled(Duration::from_secs(30)).await?;
        Err(Error::new("busy", "try later"))
    });
    module.set_credential("login", [("session", "first")]);
    assert_fails(run(&module).await, "busy: try later");
    assert_eq!(module.credential().unwrap().fields["session"], "first+");
    let activity = module.activity();
    assert_eq!(json!(activity.charges), json!([{"microdollars": 1500, "label": "lookup"}]));
    assert_eq!(activity.retry_after, Some(Duration::from_secs(2)));
    assert_eq!((activity.permits, activity.throttles), (1, vec![Duration::from_secs(30)]));

    module.call("refreshCredential", json!({})).await.unwrap();
    assert_fails(run(&module).await, "busy");
    let updates = json!([{"session": "first+"}, {"session": "fresh"}, {"session": "fresh+"}]);
    assert_eq!(json!(module.activity().credential_updates), updates);
}

#[tokio::test]
async fn the_clock_is_the_tests() {
    let module =
        running(|ctx, _| async move { Ok(ctx.now().duration_since(UNIX_EPOCH)?.as_secs().into()) });
    module.set_time(UNIX_EPOCH);
    module.advance(Duration::from_secs(90));
    assert_eq!(run(&module).await.unwrap(), 90);
}

#[tokio::test]
async fn a_modules_own_client_reaches_the_fake_provider() {
    let module = running(|ctx, _| async move {
        let url = format!("{}/deals?page=2", ctx.settings()["url"].as_str().unwrap());
        let request = http::Request::put(url).body(Full::new(Bytes::from("é")))?;
        let reply = lf_http::Client::default().send(request, usize::MAX).await?;
        Ok(serde_json::from_slice(&reply.body)?)
    });
    module.set_setting("url", module.fake_provider(|_| Response::new("[7]")).await.unwrap());
    assert_eq!(run(&module).await.unwrap(), json!([7]));
    let sent = &module.activity().requests[0];
    assert_eq!((&*sent.method, &*sent.path, &*sent.body), ("PUT", "/deals?page=2", "é".as_bytes()));
}

#[tokio::test]
async fn the_slots_answer_from_their_fakes_and_are_otherwise_empty() {
    let module = running(|ctx, params| async move {
        let deck = String::from_utf8(ctx.read_file(&typed::<FileRef>(params)).await?)?;
        let read =
            ctx.ocr(typed(json!({"bytes": "", "contentType": "image/png", "label": "a"}))).await?;
        let ask = json!({"label": "a", "system": "b", "userMessage": deck + &read.text});
        let answer = ctx.models(typed(ask)).await?;
        let session = ctx.browser().open(Default::default()).await?;
        let page = session.page("goto", &[answer.text.into()]).await?;
        session.close().await?;
        Ok(ctx.offer_bytes(page.url)?.into())
    });
    let deck = json!(module.file("deck").await.unwrap());
    let run = || module.call("run", deck.clone());
    assert_fails(run().await, "ocr_slot_empty");
    module.fake_ocr(|_| typed(json!({"text": "!", "pages": 1})));
    assert_fails(run().await, "fake_models");
    module.fake_models(|call| typed(json!({"text": call.user_message.to_uppercase()})));
    assert_fails(run().await, "browser_slot_empty");
    module.fake_browser(|step| typed(json!({"url": step.args[0]})));
    let url: String = typed(run().await.unwrap());
    assert_eq!(module.download(&url).await.unwrap(), b"DECK!");
    assert_eq!(module.download(&url).await.unwrap_err().code(), "not_found");
}
