//! A module that shows every part of the kit. The Node and Python kits have the same module, and
//! one table of tests runs on all three.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use lf_kit::inbound::{self, Accepted, Request};
use lf_kit::methods::{
    Arrival, AwaitKeys, CheckInbound, CreateRecord, Describe, EnsureEventSubscription, Event,
    Events, Fields, FileRef, FileUrl, HeadKey, InboundReply, Landing, PluginOutput, Poll, PollEdge,
    Polled, Record, RefreshCredential, RefreshEventSubscription, Refreshed, RefreshedSubscription,
    ResolveFileRef, Subscription, TypeDescriptor, Verdict,
};
use lf_kit::protocol::slots::{OpenBrowser, PageAnswer};
use lf_kit::protocol::{
    CredentialKind, CredentialSpec, Field, Inbound, Manifest, OAuth2, PollSchedule, Scheme,
};
use lf_kit::{Credential, Ctx, Entry, Error, Module, Result, Spec};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// JSON as it was written, with every digit.
type Json = Box<RawValue>;

fn main() -> serde_json::Result<ExitCode> {
    let limits = env::var("SPECIMEN_LIMITS").ok().map(|json| serde_json::from_str(&json));
    let limits = limits.transpose()?;
    let base = Field { name: "base".into(), secret: false, optional: true, label: None };
    let greeting =
        Spec::new("say-hello", "Greets someone by name.").required("name", "text").returns("text");
    let mut module = Module::adapter("specimen")
        .package("@lf/specimen")
        .declare(|manifest| {
            manifest.settings = vec![base];
            manifest.host_models = env::var_os("SPECIMEN_MODELS").is_some();
            manifest.host_limits = limits.is_some();
            manifest.limits = limits.unwrap_or_default();
            manifest.poll = env::var_os("SPECIMEN_BROKEN")
                .map(|_| PollSchedule { interval: Duration::from_secs(60) });
        })
        .plugin(greeting, say_hello)
        .action("report", |ctx, input: Value| async move {
            if let Some(code) = input["fail"].as_str() {
                return Err(Error::new(code, "as asked").data(json!({"asked": true})));
            }
            Ok(json!({"input": input, "connection": ctx.connection(), "context": ctx.action()}))
        })
        .on(describe)
        .method("echo", |_, params: Json| async { Ok(params) })
        .method("context", context)
        .method("fail", fail)
        .method("crash", crash)
        .method("log", log)
        .method("hold", hold)
        .method("kv", kv)
        .method("sum", |_, Sum { a, rest }| async move { Ok(a + rest.b) })
        .method("rewrite", rewrite)
        .method("increment", increment)
        .method("permit", permit)
        .method("extras", extras)
        .method("push", push)
        .method("pushLater", push_later)
        .method("emitAs", emit_as)
        .method("arrive", arrive)
        .method("invalidate", invalidate)
        .method("host", host)
        .method("models", |ctx: Ctx, call| async move { ctx.models(call).await })
        .method("ocr", |ctx: Ctx, read| async move { ctx.ocr(read).await })
        .method("browse", browse)
        .method("readFile", read_file)
        .method("offer", offer)
        .on(create_record)
        .on(resolve_file_ref);
    if env::var_os("SPECIMEN_INBOUND").is_some() {
        let inbound = Inbound {
            provider_key: "specimen".into(),
            scheme: Scheme::Module,
            ..Default::default()
        };
        module = module.declare(|manifest| manifest.inbound = Some(inbound)).on(check_inbound);
    }
    if env::var_os("SPECIMEN_CREDENTIALS").is_some() {
        module = module.declare(|manifest| manifest.credentials = credentials()).on(refresh);
    }
    if let Ok(json) = env::var("SPECIMEN_DECLARES") {
        let mut declared: Fields = serde_json::from_str(&json)?;
        declared.insert("protocolVersion".into(), 2.into());
        module = with_declarations(module, serde_json::from_value(declared.into())?);
    }
    for name in env::var("SPECIMEN_HANDLES").unwrap_or_default().split(',') {
        module = match name {
            "poll" => module.on(poll_edge),
            "awaitKeys" => module.on(await_keys),
            "ensureEventSubscription" => module.on(subscribe),
            "refreshEventSubscription" => module.on(renew),
            _ => module,
        };
    }
    Ok(module.run())
}

/// Takes the declarations that concern arrivals and subscriptions.
fn with_declarations(mut module: Module, declared: Manifest) -> Module {
    if declared.poll.is_some() {
        module = module.on(|_, p: Poll| async {
            Ok(Events { checkpoint: p.checkpoint, ..Events::default() })
        });
    }
    module.declare(|manifest| {
        manifest.protocol_minor = declared.protocol_minor;
        manifest.resend_window_seconds = declared.resend_window_seconds;
        manifest.subscription_scope_keys = declared.subscription_scope_keys;
        manifest.position_args = declared.position_args;
        manifest.inbound = declared.inbound;
        manifest.poll = declared.poll;
    })
}

fn arrival(edge: String, key: Option<String>) -> Arrival {
    let landing = Some(Landing::default());
    Arrival { edge, key, identity: "book-1".into(), landing, ..Default::default() }
}

async fn poll_edge(_: Ctx, p: PollEdge) -> Result<Polled> {
    Ok(Polled { arrivals: vec![arrival(p.edge, p.scope)], cursor: p.cursor, ..Default::default() })
}

async fn await_keys(_: Ctx, p: AwaitKeys) -> Result<Vec<HeadKey>> {
    let keys = p.heads.into_iter().map(|head| match &*head.record_id {
        "shelf" => HeadKey { key: Some(format!("{}:shelf", p.edge)), gone: false },
        _ => HeadKey { key: None, gone: true },
    });
    Ok(keys.collect())
}

async fn subscribe(_: Ctx, p: EnsureEventSubscription) -> Result<Option<Subscription>> {
    let before = p.current.into_iter().flat_map(|current| current.events);
    let names: Vec<_> = p.edge.into_iter().chain(p.events).chain(before).collect();
    Ok(Some(Subscription {
        external_id: Some(names.join("+")),
        secret: Some("s3cret".into()),
        expires_at: Some("2100-01-01T00:00:00Z".into()),
    }))
}

async fn renew(_: Ctx, _: RefreshEventSubscription) -> Result<Option<RefreshedSubscription>> {
    Ok(Some(RefreshedSubscription { expires_at: Some("2101-01-01T00:00:00Z".into()) }))
}

#[derive(Deserialize)]
struct EmitAs {
    events: Vec<Value>,
    using: String,
}

#[derive(Deserialize)]
struct Arrive {
    arrivals: Vec<Json>,
    using: Option<String>,
}

async fn emit_as(ctx: Ctx, EmitAs { events, using }: EmitAs) -> Result<u64> {
    ctx.emit_as(&events, &using).await
}

async fn arrive(ctx: Ctx, Arrive { arrivals, using }: Arrive) -> Result<u64> {
    ctx.arrive(&arrivals, using.as_deref()).await
}

#[derive(Deserialize)]
struct Invalidate {
    plugin: String,
    args: Option<Fields>,
}

async fn invalidate(ctx: Ctx, Invalidate { plugin, args }: Invalidate) -> Result<()> {
    ctx.invalidate_plugin(&plugin, args.as_ref()).await
}

async fn host(ctx: Ctx, _: Json) -> Result<Value> {
    Ok(json!({"inboundUrl": ctx.inbound_url(), "hostRelease": ctx.host_release()}))
}

fn credentials() -> Vec<CredentialSpec> {
    let key = CredentialSpec {
        name: "key".into(),
        kind: CredentialKind::Static,
        fields: vec![Field { name: "api_key".into(), ..Default::default() }],
        oauth2: None,
    };
    let account = CredentialSpec {
        name: "account".into(),
        kind: CredentialKind::OAuth2,
        fields: vec![Field { name: "workspace".into(), secret: false, ..Default::default() }],
        oauth2: Some(OAuth2 {
            authorize_url: "https://provider.example/authorize".into(),
            token_url: "https://provider.example/token".into(),
            ..Default::default()
        }),
    };
    vec![key, account]
}

async fn refresh(ctx: Ctx, _: RefreshCredential) -> Result<Refreshed> {
    let token =
        ctx.credential().and_then(|mut credential| credential.fields.remove("refresh_token"));
    let token = token.ok_or_else(|| Error::new("credential_refused", "no refresh token"))?;
    Ok(Refreshed { fields: [("access_token".into(), format!("renewed with {token}"))].into() })
}

#[derive(Deserialize)]
struct Greeting {
    name: String,
}

async fn say_hello(_: Ctx, Greeting { name }: Greeting) -> Result<PluginOutput> {
    Ok(PluginOutput { text: Some(format!("Hello, {name}!")), ..Default::default() })
}

async fn context(ctx: Ctx, _: Json) -> Result<Value> {
    Ok(json!({
        "settings": ctx.settings(),
        "credential": ctx.credential(),
        "team": ctx.team(),
        "cacheScopeId": ctx.cache_scope_id(),
    }))
}

#[derive(Deserialize)]
struct Failure {
    code: String,
    message: String,
}

async fn fail(_: Ctx, Failure { code, message }: Failure) -> Result<()> {
    Err(Error::new(code, message))
}

#[allow(clippy::panic, reason = "it shows what a panic does")]
async fn crash(_: Ctx, _: Json) -> Result<()> {
    panic!("boom")
}

#[derive(Deserialize)]
struct Line {
    text: String,
}

async fn log(ctx: Ctx, Line { text }: Line) -> Result<()> {
    ctx.log(text);
    Ok(())
}

#[derive(Deserialize)]
struct Hold {
    started: PathBuf,
    until: PathBuf,
}

async fn hold(_: Ctx, Hold { started, until }: Hold) -> Result<&'static str> {
    fs::write(started, "")?;
    while !until.exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok("released")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    op: String,
    key: String,
    prefix: String,
    value: Json,
    #[serde(deserialize_with = "even_if_null")]
    expected: Option<Json>,
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(json).map(Some)
}

#[derive(Serialize)]
struct Found {
    found: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Json>,
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<Entry<Json>>,
}

async fn kv(ctx: Ctx, Operation { op, key, prefix, value, expected }: Operation) -> Result<Json> {
    let kv = ctx.kv();
    Ok(match &*op {
        "get" => {
            let value = kv.get(&key).await?;
            to_raw_value(&Found { found: value.is_some(), value })
        }
        "set" => {
            kv.set(&key, &value).await?;
            to_raw_value(&json!({}))
        }
        "delete" => to_raw_value(&json!({"deleted": kv.delete(&key).await?})),
        "list" => to_raw_value(&Entries { entries: kv.list(&prefix).await? }),
        "compareAndSet" => {
            let wrote = kv.compare_and_set(&key, expected.as_ref(), &value).await?;
            to_raw_value(&json!({"wrote": wrote}))
        }
        _ => return Err(Error::bad_request("op", format!("no operation {op:?}"))),
    }?)
}

#[derive(Deserialize)]
struct Sum {
    a: f64,
    #[serde(flatten)]
    rest: Addend,
}

#[derive(Deserialize)]
struct Addend {
    b: f64,
}

async fn rewrite(ctx: Ctx, Operation { key, .. }: Operation) -> Result<Value> {
    ctx.kv().update(&key, Option::unwrap_or_default).await
}

#[derive(Deserialize)]
struct Increment {
    key: String,
    times: u32,
}

async fn increment(ctx: Ctx, Increment { key, times }: Increment) -> Result<Option<u64>> {
    let mut last = None;
    for _ in 0..times {
        last = Some(ctx.kv().update(&key, |count| count.unwrap_or(0) + 1).await?);
    }
    Ok(last)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Throttle {
    throttle_ms: Option<u64>,
}

async fn permit(ctx: Ctx, Throttle { throttle_ms }: Throttle) -> Result<()> {
    let permit = ctx.permit().await?;
    match throttle_ms {
        Some(ms) => permit.throttled(Duration::from_millis(ms)).await,
        None => permit.release().await,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extras {
    updates: Vec<BTreeMap<String, String>>,
    charges: Vec<Charge>,
    quiet_ms: Vec<u64>,
    end: String,
}

#[derive(Deserialize)]
struct Charge {
    microdollars: u64,
    label: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Ending {
    Credential(Option<Credential>),
    NotJson(BTreeMap<(), ()>),
}

#[allow(clippy::panic, reason = "it shows what outlives a panic")]
async fn extras(ctx: Ctx, Extras { updates, charges, quiet_ms, end }: Extras) -> Result<Ending> {
    for fields in updates {
        ctx.update_credential(fields)?;
    }
    for Charge { microdollars, label } in charges {
        ctx.charge(microdollars, label);
    }
    for ms in quiet_ms {
        ctx.retry_after(Duration::from_millis(ms));
    }
    match &*end {
        "fail" => Err(Error::new("over_quota", "try tomorrow")),
        "crash" => panic!("boom"),
        "notJson" => Ok(Ending::NotJson([((), ())].into())),
        _ => Ok(Ending::Credential(ctx.credential())),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Push {
    events: Vec<Json>,
    keys: Vec<String>,
    until: PathBuf,
}

async fn push(ctx: Ctx, Push { events, keys, .. }: Push) -> Result<Value> {
    Ok(json!({"emitted": ctx.emit(&events).await?, "woken": ctx.wake(&keys).await?}))
}

async fn push_later(ctx: Ctx, params: Push) -> Result<bool> {
    if !ctx.has_host() {
        return Ok(false);
    }
    tokio::spawn(async move {
        while !params.until.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if let Err(error) = push(ctx.clone(), params).await {
            ctx.log(error);
        }
    });
    Ok(true)
}

#[derive(Deserialize)]
struct Visit {
    url: Value,
    selector: String,
}

async fn browse(ctx: Ctx, Visit { url, selector }: Visit) -> Result<PageAnswer> {
    let options = OpenBrowser { user_agent: Some("specimen".into()), ..Default::default() };
    let session = ctx.browser().open(options).await?;
    let read = async {
        session.page("goto", &[url]).await?;
        session.at(&[json!({"selector": selector})], "textContent", &[]).await
    };
    let answer = read.await;
    session.close().await?;
    answer
}

async fn read_file(ctx: Ctx, file: FileRef) -> Result<Vec<u8>> {
    ctx.read_file(&file).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Offer {
    Path(PathBuf),
    Bytes(Vec<u8>),
}

async fn offer(ctx: Ctx, offer: Offer) -> Result<String> {
    match offer {
        Offer::Path(path) => ctx.offer_file(path),
        Offer::Bytes(bytes) => ctx.offer_bytes(bytes),
    }
}

/// The one type, `Shelf`, has one record, which holds one file.
async fn describe(_: Ctx, p: Describe) -> Result<Option<TypeDescriptor>> {
    let field = json!({"fieldId": "File", "displayName": "File", "kind": "file", "writable": true});
    let shelf =
        json!({"typeId": "Shelf", "displayName": "Shelf", "fields": [field], "references": []});
    Ok((p.type_id == "Shelf").then(|| serde_json::from_value(shelf)).transpose()?)
}

fn shelf() -> Result<PathBuf> {
    Ok(PathBuf::from(env::var("MODULE_STATE_DIR")?).join("shelf"))
}

async fn create_record(ctx: Ctx, mut p: CreateRecord) -> Result<Record> {
    let file = serde_json::from_value(p.fields.remove("File").unwrap_or_default())?;
    let size = ctx.save_file(&file, shelf()?).await?;
    let source = json!({"ownerAdapterType": "specimen", "handle": "shelf"});
    let data = json!({"File": {"__brand": "FileRef", "size": size, "source": source}});
    let record = json!({"adapterType": "specimen", "externalId": "shelf", "data": data});
    Ok(serde_json::from_value(record)?)
}

async fn resolve_file_ref(ctx: Ctx, _: ResolveFileRef) -> Result<FileUrl> {
    Ok(FileUrl { url: ctx.offer_file(shelf()?)?, content_type: None })
}

/// The query's `answer` picks the verdict. A real module would check a signature.
async fn check_inbound(_: Ctx, p: CheckInbound) -> Result<Verdict> {
    let request = Request::read(p.request)?;
    let query = request.query();
    let read = json!({
        "method": request.method(),
        "path": request.path(),
        "header": request.header("X-Delivery"),
        "bytes": request.bytes(),
        "text": request.text(),
        "json": request.json::<Value>(),
        "form": request.form(),
        "query": query,
    });
    let events = [Event { payload: request.json().unwrap_or_default(), ..Default::default() }];
    Ok(match query.get("answer").map(String::as_str) {
        Some("read") => inbound::reply(200, read),
        Some("text") => inbound::reply(200, &*request.text()),
        Some("html") => inbound::reply_html(200, request.text()),
        Some("arrivals") => Verdict::from(Accepted {
            arrivals: vec![arrival("Books".into(), None)],
            reply: Some(InboundReply {
                status: 201,
                text: Some("ok".into()),
                ..Default::default()
            }),
            ..inbound::accepted([])
        }),
        Some("nothing") => inbound::reply(204, ()),
        Some("forbidden") => inbound::refused(Some(403)),
        Some("events") => inbound::accepted(events).into(),
        Some("everything") => Verdict::from(Accepted {
            wake_keys: vec!["thread:1".into()],
            checkpoint: Some(0.into()),
            delivery_id: request.header("x-delivery").map(String::from),
            ..inbound::accepted(events)
        }),
        _ => inbound::refused(None),
    })
}
