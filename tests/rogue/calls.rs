//! How a rogue answers calls.
//!
//! The params in [`Instructions`] work with every method.
//!
//! | Method | Result |
//! |---|---|
//! | `manifest` | An adapter's, changed by the `manifest` step |
//! | `echo` | The params, byte for byte |
//! | `inspect` | `{pid, cwd, env, connection, target, headers, envelope}` |
//! | any other | `null`, unless the `answer` step has given another |
//!
//! A scripted answer in the shared folder overrides all of these. In a script, `{raw}` and
//! `{checkpoint}` are replaced with those params, byte for byte.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::{env, process};

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::client::{self, LimitsDoor};
use crate::server::{Reply, Request};
use crate::steps::Rogue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    method: String,
    params: Box<RawValue>,
    host_limits: Option<LimitsDoor>,
    credential: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instructions {
    /// Prints the result of `inspect` on stdout and stderr.
    print_request: bool,
    /// Performed before answering.
    steps: Vec<String>,
    /// Further steps, which each take a permit if the call came with a limits door.
    requests: Vec<String>,
    /// The error code to answer with, by the access token that the call carries.
    refuse: BTreeMap<String, String>,
    /// Sent instead of the method's usual answer.
    reply: Option<Reply>,
}

pub fn answer(rogue: &'static Rogue, request: &Request) -> Result<Reply> {
    if !is_authorized(rogue, request) {
        return Ok(Reply { status: Some(401), ..Reply::default() });
    }
    let Envelope { method, params, host_limits, credential } = serde_json::from_str(&request.body)?;
    let instructions: Instructions = serde_json::from_str(params.get())?;
    rogue.shared.record("call", json!(method));
    if let Some(door) = &host_limits {
        rogue.shared.record("door", json!(door));
    }
    if let Some(credential) = &credential {
        rogue.shared.record("credential", json!({"method": method, "credential": credential}));
    }
    if instructions.print_request {
        let seen = inspect(request)?;
        writeln!(io::stdout(), "{seen}")?;
        writeln!(io::stderr(), "{seen:#}")?;
    }
    let on_call = rogue.server.options().on_call.clone();
    for step in on_call.iter().chain(&instructions.steps) {
        rogue.perform(step)?;
    }
    for step in &instructions.requests {
        match &host_limits {
            Some(door) => door.with_permit(|| rogue.perform(step))?,
            None => rogue.perform(step)?,
        }
    }
    let relay_url = rogue.server.options().relay.clone();
    if let Some(url) = relay_url.filter(|_| rogue.shared.script(&method).is_none()) {
        return Ok(Reply { body: relay(rogue, &url, &method, request)?, ..Reply::default() });
    }
    let token =
        credential.as_ref().and_then(|credential| credential["fields"]["access_token"].as_str());
    let mut reply =
        match (token.and_then(|token| instructions.refuse.get(token)), instructions.reply) {
            (Some(code), _) => {
                let error = json!({"code": code, "message": "the provider refused the token"});
                Reply { body: json!({"ok": false, "error": error}).to_string(), ..Reply::default() }
            }
            (None, Some(reply)) => Reply { body: rogue.expand(&reply.body)?, ..reply },
            (None, None) => {
                Reply { body: usual_answer(rogue, &method, &params, request)?, ..Reply::default() }
            }
        };
    if reply.body.contains("{seen}") {
        let quoted = json!(inspect(request)?.to_string()).to_string();
        reply.body = reply.body.replace("{seen}", &quoted[1..quoted.len() - 1]);
    }
    rogue.shared.record("answer", json!(method));
    Ok(reply)
}

fn usual_answer(
    rogue: &Rogue,
    method: &str,
    params: &RawValue,
    request: &Request,
) -> Result<String> {
    if let Some(script) = rogue.shared.script(method) {
        rogue.shared.record("asked", json!({"method": method, "params": params.get()}));
        let params: BTreeMap<String, &RawValue> = serde_json::from_str(params.get())?;
        let param = |name| params.get(name).map_or("null", |value| value.get());
        return Ok(script
            .replace("{checkpoint}", param("checkpoint"))
            .replace("{raw}", param("raw")));
    }
    if let Some(answer) = rogue.server.options().answers.get(method) {
        return Ok(answer.clone());
    }
    let result = match method {
        "manifest" => manifest(rogue).to_string(),
        "echo" => params.get().to_owned(),
        "inspect" => inspect(request)?.to_string(),
        _ => "null".to_owned(),
    };
    Ok(format!(r#"{{"ok":true,"result":{result}}}"#))
}

fn relay(rogue: &Rogue, url: &str, method: &str, request: &Request) -> Result<String> {
    rogue.shared.record("relay", serde_json::from_str(&request.body)?);
    let answer = client::post(url, "unchecked", &request.body)?;
    if method != "manifest" {
        return Ok(answer);
    }
    let manifest = serde_json::from_str::<Value>(&answer)?["result"].take();
    Ok(json!({"ok": true, "result": override_manifest(rogue, manifest)}).to_string())
}

fn is_authorized(rogue: &Rogue, request: &Request) -> bool {
    let Ok(token) = env::var("MODULE_TOKEN") else { return true };
    match &rogue.server.options().secret_header {
        Some(name) => request.headers.get(name) == Some(&token),
        None => request.headers.get("authorization") == Some(&format!("Bearer {token}")),
    }
}

fn manifest(rogue: &Rogue) -> Value {
    override_manifest(
        rogue,
        json!({
            "protocolVersion": 2,
            "adapterType": rogue.shared.module(),
            "supportedTriggers": [],
            "runtimeCapabilities": {
                "traversal": {"incoming": false, "edgeProperties": false},
                "resources": false,
            },
            "methods": ["echo", "inspect"],
        }),
    )
}

fn override_manifest(rogue: &Rogue, mut manifest: Value) -> Value {
    for (key, value) in &rogue.server.options().manifest {
        manifest[key] = value.clone();
    }
    manifest
}

fn inspect(request: &Request) -> Result<Value> {
    Ok(json!({
        "pid": process::id(),
        "cwd": env::current_dir()?,
        "env": env::vars().collect::<BTreeMap<_, _>>(),
        "connection": request.connection,
        "target": request.target,
        "headers": request.headers,
        "envelope": serde_json::from_str::<Value>(&request.body)?,
    }))
}
