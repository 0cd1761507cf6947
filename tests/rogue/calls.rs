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

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Rogue;
use crate::client::{self, LimitsDoor};
use crate::server::Request;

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

/// An HTTP response to send. In the body, `{token}` is replaced with the module's token, and
/// `{seen}` with the result of `inspect`, escaped for a JSON string.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    body: String,
    /// Declares this many more bytes than are sent, and then closes the connection.
    short_by: usize,
    /// Repeats the body for as long as anyone reads.
    endless: bool,
}

impl Rogue {
    pub fn answer(&'static self, request: &Request) -> Result<Reply> {
        if !self.is_authorized(request) {
            return Ok(Reply { status: Some(401), ..Reply::default() });
        }
        let Envelope { method, params, host_limits, credential } =
            serde_json::from_str(&request.body)?;
        let instructions: Instructions = serde_json::from_str(params.get())?;
        self.shared.record("call", json!(method));
        if let Some(door) = &host_limits {
            self.shared.record("door", json!(door));
        }
        if let Some(credential) = &credential {
            self.shared.record("credential", json!({"method": method, "credential": credential}));
        }
        if instructions.print_request {
            let seen = inspect(request)?;
            writeln!(io::stdout(), "{seen}")?;
            writeln!(io::stderr(), "{seen:#}")?;
        }
        let on_call = self.options().on_call.clone();
        for step in on_call.iter().chain(&instructions.steps) {
            self.perform(step)?;
        }
        for step in &instructions.requests {
            match &host_limits {
                Some(door) => door.with_permit(|| self.perform(step))?,
                None => self.perform(step)?,
            }
        }
        let relay = self.options().relay.clone();
        if let Some(url) = relay {
            return Ok(Reply { body: self.relay(&url, &method, request)?, ..Reply::default() });
        }
        let token = credential
            .as_ref()
            .and_then(|credential| credential["fields"]["access_token"].as_str());
        let mut reply =
            match (token.and_then(|token| instructions.refuse.get(token)), instructions.reply) {
                (Some(code), _) => {
                    let error = json!({"code": code, "message": "the provider refused the token"});
                    Reply {
                        body: json!({"ok": false, "error": error}).to_string(),
                        ..Reply::default()
                    }
                }
                (None, Some(reply)) => Reply { body: self.expand(&reply.body)?, ..reply },
                (None, None) => Reply {
                    body: self.usual_answer(&method, &params, request)?,
                    ..Reply::default()
                },
            };
        if reply.body.contains("{seen}") {
            let quoted = json!(inspect(request)?.to_string()).to_string();
            reply.body = reply.body.replace("{seen}", &quoted[1..quoted.len() - 1]);
        }
        self.shared.record("answer", json!(method));
        Ok(reply)
    }

    fn usual_answer(&self, method: &str, params: &RawValue, request: &Request) -> Result<String> {
        if let Some(script) = self.shared.script(method) {
            self.shared.record("asked", json!({"method": method, "params": params.get()}));
            let params: BTreeMap<String, &RawValue> = serde_json::from_str(params.get())?;
            let param = |name| params.get(name).map_or("null", |value| value.get());
            return Ok(script
                .replace("{checkpoint}", param("checkpoint"))
                .replace("{raw}", param("raw")));
        }
        if let Some(answer) = self.options().answers.get(method) {
            return Ok(answer.clone());
        }
        let result = match method {
            "manifest" => self.manifest().to_string(),
            "echo" => params.get().to_owned(),
            "inspect" => inspect(request)?.to_string(),
            _ => "null".to_owned(),
        };
        Ok(format!(r#"{{"ok":true,"result":{result}}}"#))
    }

    fn relay(&self, url: &str, method: &str, request: &Request) -> Result<String> {
        self.shared.record("relay", serde_json::from_str(&request.body)?);
        let answer = client::post(url, "unchecked", &request.body)?;
        if method != "manifest" {
            return Ok(answer);
        }
        let manifest = serde_json::from_str::<Value>(&answer)?["result"].take();
        Ok(json!({"ok": true, "result": self.override_manifest(manifest)}).to_string())
    }

    fn is_authorized(&self, request: &Request) -> bool {
        let Ok(token) = env::var("MODULE_TOKEN") else { return true };
        match &self.options().secret_header {
            Some(name) => request.headers.get(name) == Some(&token),
            None => request.headers.get("authorization") == Some(&format!("Bearer {token}")),
        }
    }

    fn manifest(&self) -> Value {
        self.override_manifest(json!({
            "protocolVersion": 2,
            "adapterType": self.shared.module(),
            "supportedTriggers": [],
            "runtimeCapabilities": {
                "traversal": {"incoming": false, "edgeProperties": false},
                "resources": false,
            },
            "methods": ["echo", "inspect"],
        }))
    }

    fn override_manifest(&self, mut manifest: Value) -> Value {
        for (key, value) in &self.options().manifest {
            manifest[key] = value.clone();
        }
        manifest
    }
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

impl Reply {
    /// Fails when the connection cannot be used again.
    pub fn send(mut self, mut socket: impl Write, http10: bool) -> Result<()> {
        self.headers.entry("content-type".into()).or_insert("application/json".into());
        // Without a length, the body ends where the connection does.
        if !self.endless && !http10 {
            let length = self.body.len() + self.short_by;
            self.headers.insert("content-length".into(), length.to_string());
        }
        let version = if http10 { "1.0" } else { "1.1" };
        let mut response = format!("HTTP/{version} {} Scripted\r\n", self.status.unwrap_or(200));
        response.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        socket.write_all(format!("{response}\r\n{}", self.body).as_bytes())?;
        if self.endless {
            loop {
                socket.write_all(self.body.as_bytes())?;
            }
        }
        ensure!(self.short_by == 0, "the answer was cut short");
        Ok(())
    }
}
