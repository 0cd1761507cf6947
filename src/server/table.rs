//! The one list of routes, from which both the router and the OpenAPI description are built.

use std::sync::Arc;

use axum::handler::Handler;
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use http::Method;
use lf_api::calls::CallQuery;
use lf_api::limits::{LimitsAnswer, LimitsRequest};
use lf_api::mcp::MCP_PATH;
use lf_api::plugins::{PluginsAnswer, PluginsRequest};
use lf_api::push::{Accepted, WebhookAccepted};
use lf_api::schemas::{Answer, Events, KvAnswer, KvRequest, Object, Request, WakeKeys};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::auth::{REDEEM_PATH, needs_api_token};
use super::extract::{AppState, JsonBody, Query};
use super::handlers::{
    awaits, control, credentials, dashboard, events, files, history, listens, mcp, records,
    simulate, tokens, webhooks,
};
use super::openapi::{self, Describe, Signature};
use super::response::{ApiError, Json202};
use super::router::Routers;
use super::scoped::Rule::{self, Checked, CheckedRead, Listen};
use super::scoped::guard;
use crate::host::Host;

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const PATCH: Method = Method::PATCH;
const DELETE: Method = Method::DELETE;
const WEBHOOK_PATH: &str = "/api/public/webhook-sync/{provider}/{entry}";
const OPEN_METRICS: &str = "application/openmetrics-text";

/// Each route's method, path, handler, operation id and summary. A route is refused to scoped
/// tokens unless it says `scoped`.
#[rustfmt::skip]
fn routes() -> Vec<Route> {
    vec![
        direct::<(Query<CallQuery>, JsonBody<Request>, Json<Answer>)>(POST, "/v1/modules/{name}")
            .scoped(CheckedRead)
            .doc("call", "Call a method. A failure of the call is a 200 whose `ok` is false"),
        direct::<(JsonBody<KvRequest>, Json<KvAnswer>)>(POST, "/v1/modules/{name}/kv")
            .scoped(CheckedRead)
            .doc("kv", "Read or write a module's state"),
        route(GET, "/v1/modules/{name}/catalog", records::catalog).scoped(Checked)
            .doc("getCatalog", "Types, plugins, actions, triggers and events"),
        route(POST, "/v1/modules/{name}/write", records::write).scoped(Checked)
            .doc("write", "Update the record that matches, or create one"),
        route(POST, "/v1/actions/{name}", records::run_action).scoped(Checked)
            .doc("runAction", "Run the action that `name` gives as connector.action"),
        route(POST, MCP_PATH, mcp::serve).scoped(CheckedRead)
            .doc("mcp", "The modules as tools of the Model Context Protocol, over Streamable HTTP"),
        route(POST, "/v1/files", files::upload).scoped(Checked)
            .doc("uploadFile", "Store a file"),
        route(POST, "/v1/files/open", files::open).scoped(CheckedRead)
            .doc("openFile", "The bytes behind a ref"),
        route(GET, "/v1/files", files::list).doc("listFiles", "A page of the stored files"),
        route(POST, "/v1/files/delete", files::delete).scoped(Checked)
            .doc("deleteFile", "Delete a stored file"),
        route(GET, "/v1/runs/{id}", records::spend).scoped(Checked)
            .doc("getSpend", "What a run has spent"),
        route(DELETE, "/v1/runs/{id}", records::delete_run)
            .doc("deleteRun", "Forget what a run has spent"),
        route(POST, "/v1/runs/{id}/end", records::end).scoped(Checked)
            .doc("endRun", "End a run, and write its recording"),

        route(GET, "/v1/listens", listens::list).scoped(Checked)
            .doc("listListens", "A page of the created listens"),
        route(POST, "/v1/listens", listens::create).scoped(Checked)
            .doc("createListen", "Create a listen"),
        route(GET, "/v1/listens/{name}", listens::get).scoped(Checked)
            .doc("getListen", "One created listen"),
        route(PUT, "/v1/listens/{name}", listens::put).scoped(Checked)
            .doc("putListen", "Create or replace a listen"),
        route(DELETE, "/v1/listens/{name}", listens::delete).scoped(Checked)
            .doc("deleteListen", "Delete a created listen, and keep its receipts"),
        route(POST, "/v1/listens/{name}/claim", events::claim).scoped(Listen)
            .doc("claim", "Take the oldest receipts"),
        route(POST, "/v1/listens/{name}/renew", events::renew).scoped(Listen)
            .doc("renew", "Extend the leases of claims"),
        route(POST, "/v1/listens/{name}/ack", events::ack).scoped(Listen)
            .doc("ack", "Settle claims as done"),
        route(POST, "/v1/listens/{name}/nack", events::nack).scoped(Listen)
            .doc("nack", "Settle claims as failed"),
        route(POST, "/v1/listens/{name}/replay", events::replay_dead).scoped(Listen)
            .doc("replayDead", "Make a listen's dead receipts pending"),
        route(POST, "/v1/listens/{name}/discard", events::discard_all).scoped(Listen)
            .doc("discardAll", "Make a listen's receipts of one state done"),
        route(POST, "/v1/listens/{name}/resume", events::resume)
            .doc("resumeListen", "Go on with posts that the application has stopped or paused"),
        route(GET, "/v1/listens/{name}/key", events::signing_key)
            .doc("getSigningKey", "The key that lf signs a listen's posts with"),
        route(POST, "/v1/listens/{name}/key", events::rotate_signing_key)
            .doc("rotateSigningKey", "Replace the key that lf signs a listen's posts with"),
        route(DELETE, "/v1/checkpoints/{name}", events::delete_checkpoint)
            .doc("deleteCheckpoint", "Delete the checkpoint of a poll or a webhook"),
        route(GET, "/v1/events", events::list).scoped(Checked)
            .doc("listReceipts", "The newest receipts, or those after a cursor"),
        route(GET, "/v1/events/{id}", events::receipt).scoped(Checked)
            .doc("getReceipt", "One receipt"),
        route(POST, "/v1/events/{id}/replay", events::replay).scoped(Checked)
            .doc("replayReceipt", "Make a receipt pending"),
        route(POST, "/v1/events/{id}/discard", events::discard).scoped(Checked)
            .doc("discardReceipt", "Make a receipt done"),
        route(POST, "/v1/modules/{name}/emit", simulate::emit).push::<Events>()
            .doc("emitEvents", "Take in events as if the module had pushed them"),
        route(POST, "/v1/modules/{name}/wake", simulate::wake).push::<WakeKeys>()
            .doc("emitArrivals", "Take in arrivals or wakes as if the module had pushed them"),
        route(POST, "/v1/modules/{name}/webhook", simulate::webhook)
            .doc("sendDelivery", "Sign a delivery as the module's provider would, and take it in"),
        route(GET, "/v1/webhooks", webhooks::list)
            .doc("listDeliveries", "The newest deliveries to webhooks, kept or refused"),
        route(GET, "/v1/webhooks/{id}", webhooks::delivery)
            .doc("getDelivery", "One delivery, with its body"),
        route(POST, "/v1/webhooks/{id}/replay", webhooks::replay)
            .doc("replayDelivery", "Have a delivery read again"),
        route(POST, "/v1/webhooks/{id}/discard", webhooks::discard)
            .doc("discardDelivery", "Make a delivery done"),
        route(POST, "/v1/webhooks/replay", webhooks::replay_all)
            .doc("replayDeliveries", "Have a module's deliveries of one state read again"),
        route(POST, "/v1/webhooks/discard", webhooks::discard_all)
            .doc("discardDeliveries", "Make a module's deliveries of one state done"),
        route(DELETE, "/v1/subscriptions/{name}", events::forget_subscription)
            .doc("forgetSubscription", "Give up on withdrawing the subscription module/entry"),
        route(GET, "/v1/awaits", awaits::list).scoped(Checked)
            .doc("listAwaits", "A page of the awaits"),
        route(POST, "/v1/awaits", awaits::create).scoped(Checked)
            .doc("createAwait", "Wait on a record's edge, or on a trigger"),
        route(GET, "/v1/awaits/{id}", awaits::get).scoped(Checked)
            .doc("getAwait", "An await, once it has ended or after `wait`"),
        route(DELETE, "/v1/awaits/{id}", awaits::cancel).scoped(Checked)
            .doc("cancelAwait", "Cancel an await"),

        route(GET, "/v1/modules/{name}/install", credentials::install_form)
            .doc("getInstall", "The fields of a module's install"),
        route(PATCH, "/v1/modules/{name}/install", credentials::connect)
            .doc("connect", "Merge fields into a module's install"),
        route(POST, "/v1/modules/{name}/install/probe", credentials::probe)
            .doc("probeInstall", "The install's fields, once the module is reached with these"),
        route(GET, "/v1/modules/{name}/credential", credentials::credential_form)
            .doc("getCredentialForm", "The fields of a connection"),
        route(GET, "/v1/credentials", credentials::list)
            .doc("listConnections", "Every connection, without its values"),
        route(PUT, "/v1/credentials/{entry}", credentials::add)
            .doc("addConnection", "Add or replace a connection"),
        route(PATCH, "/v1/credentials/{entry}", credentials::update)
            .doc("updateConnection", "Change a connection"),
        route(DELETE, "/v1/credentials/{entry}", credentials::delete)
            .doc("deleteConnection", "Delete a connection"),
        route(POST, "/v1/sign-ins", credentials::begin_sign_in)
            .doc("beginSignIn", "Begin an OAuth sign-in"),
        route(POST, "/v1/sign-ins/{id}", credentials::finish_sign_in)
            .doc("finishSignIn", "Finish a sign-in with its redirect's query"),

        route(POST, "/v1/tokens", tokens::create)
            .doc("createToken", "Create a scoped token, which is shown only this once"),
        route(GET, "/v1/tokens", tokens::list).doc("listTokens", "Every scoped token"),
        route(DELETE, "/v1/tokens/{name}", tokens::revoke).doc("revokeToken", "End a scoped token"),

        route(GET, "/v1/modules", control::status)
            .doc("getStatus", "The host, its modules, processes, listens, webhooks and schedules"),
        route(GET, "/v1/modules/{name}", control::module).doc("getModule", "A module's status"),
        route(POST, "/v1/modules/{name}/start", control::start)
            .doc("startModule", "Start a module, and answer when that is done"),
        route(POST, "/v1/modules/{name}/stop", control::stop)
            .doc("stopModule", "Stop a module, and answer when that is done"),
        route(POST, "/v1/modules/{name}/restart", control::restart)
            .doc("restartModule", "Restart a module, and answer when that is done"),
        route(DELETE, "/v1/modules/{name}/throttles", control::unthrottle)
            .doc("unthrottle", "End the pauses that a module has asked for"),
        route(GET, "/v1/processes/{name}", control::process)
            .doc("getProcess", "A process's status"),
        route(POST, "/v1/processes/{name}/start", control::start_process)
            .doc("startProcess", "Start a process, and answer when it is ready"),
        route(POST, "/v1/processes/{name}/stop", control::stop_process)
            .doc("stopProcess", "Stop a process, and answer when that is done"),
        route(POST, "/v1/processes/{name}/restart", control::restart_process)
            .doc("restartProcess", "Stop and start a process, or run a one-off again"),
        route(GET, "/v1/calls", history::list)
            .doc("listCalls", "The latest calls, or those after a cursor"),
        route(GET, "/v1/calls/{id}", history::get)
            .doc("getCall", "One recent call, with its params and result if they were kept"),
        route(GET, "/v1/logs", control::logs).doc("getLogs", "The latest lines of the log"),
        route(POST, "/v1/reload", control::reload).doc("reload", "Apply the project's files"),
        route(POST, "/v1/upgrade", control::begin_upgrade)
            .doc("beginUpgrade", "Check the binary on disk, and begin to hand over to it"),
        route(GET, "/v1/upgrade", control::last_upgrade)
            .doc("getUpgrade", "The last upgrade that began"),
        route(POST, "/v1/shutdown", control::shut_down)
            .doc("shutDown", "Finish calls, stop the modules and exit"),
        route(GET, "/v1/openapi.json", async || Json(description()))
            .doc("getDescription", "This description"),
        route(GET, "/v1/metrics", control::metrics)
            .doc("getMetrics", "Metrics, as OpenMetrics text").text(OPEN_METRICS),
        route(GET, "/metrics", control::metrics)
            .doc("scrape", "Metrics, where Prometheus looks for them").text(OPEN_METRICS),
        route(GET, "/healthz", control::health).doc("getHealth", "Whether the host answers"),
        route(GET, "/readyz", control::readiness)
            .doc("getReadiness", "Whether the host should be sent traffic"),

        route(GET, "/", dashboard::index).doc("getDashboard", "The dashboard").text("text/html"),
        route(GET, "/assets/{name}", dashboard::asset)
            .doc("getAsset", "One of the dashboard's files"),
        route(POST, "/v1/tickets", dashboard::issue_ticket)
            .doc("issueTicket", "A ticket for a link to the dashboard"),
        route(POST, REDEEM_PATH, dashboard::redeem_ticket)
            .doc("redeemTicket", "Trade a ticket for the API token").security("ticket"),
        route(POST, "/v1/nonces", dashboard::issue_nonce)
            .doc("issueNonce", "A value for the `lf-nonce` header, which lets one request run"),

        door::<KvRequest, Json<KvAnswer>>("kv").doc("doorKv", "A module's own state"),
        door::<Events, Json202<Accepted>>("emit").doc("doorEmit", "Announce 1 to 1,000 events"),
        door::<WakeKeys, Json202<Accepted>>("wake")
            .doc("doorWake", "Wake the awaits on 1 to 1,000 keys"),
        door::<LimitsRequest, Json<LimitsAnswer>>("limits").security("ticket")
            .doc("doorLimits", "Count one request, with the ticket of the call's `hostLimits`"),
        door::<PluginsRequest, Json<PluginsAnswer>>("plugins")
            .doc("doorPlugins", "Say that a plugin's answers are stale. lf keeps none"),
        door::<Object, Json<Object>>("models")
            .doc("doorModels", "The params and result of the models slot's `models.call`"),
        door::<Object, Json<Object>>("ocr")
            .doc("doorOcr", "The params and result of the OCR slot's `ocr.read`"),
        door::<Request, Json<Answer>>("browser")
            .doc("doorBrowser", "Call one of the browser slot's methods"),
        direct::<(JsonBody<Value>, Json<WebhookAccepted>)>(POST, WEBHOOK_PATH)
            .doc("webhook", "A provider's signed delivery"),
        direct::<Response>(GET, WEBHOOK_PATH)
            .doc("webhookHandshake", "A provider's request to a module that checks its own"),
        direct::<Response>(GET, "/api/files/blob/{token}")
            .doc("getBlob", "The bytes behind a short-lived URL"),
    ]
}

pub fn routers(host: Arc<Host>) -> Routers {
    let (mut full, mut scoped) = (Router::new(), Router::new());
    for Route { method, path, handler, rule, .. } in routes() {
        let Some((filter, handler)) = handler else { continue };
        full = full.route(&path, handler.clone());
        scoped = scoped.route(&path, guard(handler, filter, rule, format!("{method} {path}")));
    }
    let finish = |router: Router<AppState>| {
        router
            .fallback(async || ApiError::no_route())
            .method_not_allowed_fallback(async || ApiError::wrong_method())
            .with_state(AppState(Arc::clone(&host)))
    };
    Routers { full: finish(full), scoped: finish(scoped) }
}

/// The OpenAPI description of every route.
pub fn description() -> Value {
    let (mut paths, mut schemas) = (json!({}), openapi::schema_generator());
    for Route { method, path, mut operation, describe, .. } in routes() {
        describe(&mut operation, &mut schemas);
        operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Refusal" });
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| {
            json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
        });
        paths[&path]["parameters"] = parameters.collect();
        paths[&path][method.as_str().to_lowercase()] = operation;
    }
    openapi::document(paths, schemas)
}

struct Route {
    method: Method,
    path: String,
    handler: Option<(MethodFilter, MethodRouter<AppState>)>,
    rule: Option<Rule>,
    /// The part of the OpenAPI operation that no type implies.
    operation: Value,
    describe: fn(&mut Value, &mut SchemaGenerator),
}

/// A route that axum serves. The handler's signature gives the description.
fn route<H, T: 'static, Types: Describe>(method: Method, path: &str, handler: H) -> Route
where
    H: Handler<T, AppState> + Signature<Types>,
{
    let handler =
        MethodFilter::try_from(method.clone()).ok().map(|filter| (filter, on(filter, handler)));
    Route { handler, ..direct::<Types>(method, path) }
}

/// A route that `router.rs` serves without axum, because it is hot or is public.
fn direct<Types: Describe>(method: Method, path: &str) -> Route {
    let is_open = !needs_api_token(&method, path);
    let operation = if is_open { json!({ "security": [] }) } else { json!({}) };
    Route {
        method,
        path: path.into(),
        handler: None,
        rule: None,
        operation,
        describe: Types::describe,
    }
}

fn door<Body: schemars::JsonSchema, Reply: Describe>(name: &str) -> Route {
    let path = format!("/api/public/adapter/{{name}}/{name}");
    direct::<(JsonBody<Body>, Reply)>(POST, &path).security("door")
}

impl Route {
    fn doc(mut self, id: &str, summary: &str) -> Self {
        self.operation["operationId"] = id.into();
        self.operation["summary"] = summary.into();
        self
    }

    /// Opens the route to scoped tokens.
    fn scoped(mut self, rule: Rule) -> Self {
        self.operation["security"] = json!([{ "apiToken": [] }, { "scopedToken": [] }]);
        Self { rule: Some(rule), ..self }
    }

    fn security(mut self, scheme: &str) -> Self {
        self.operation["security"] = json!([{ scheme: [] }]);
        self
    }

    /// Describes a push, whose handler takes the body as bytes.
    fn push<Body: schemars::JsonSchema>(self) -> Self {
        Self { describe: <(JsonBody<Body>, Json202<Accepted>)>::describe, ..self }
    }

    /// Gives the media type of a text answer, which the handler's signature does not show.
    fn text(mut self, media_type: &str) -> Self {
        self.operation["responses"]["200"] =
            openapi::success(media_type, json!({ "type": "string" }));
        self
    }
}
