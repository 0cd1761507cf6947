//! What a call is answered with.
//!
//! The params in [`Orders`] work with every method.
//!
//! | Method | Result |
//! |---|---|
//! | `manifest` | An adapter's, changed by the `manifest` step |
//! | `echo` | The params, byte for byte |
//! | `inspect` | `{pid, cwd, env, connection, target, headers, envelope}` |
//! | any other | `null`, unless the `answer` step has given another |
//!
//! A script on the stage comes before all of these. In it, `{raw}` and `{checkpoint}` stand for
//! those params, byte for byte.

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
struct Orders {
    /// Prints all that `inspect` would tell, on both streams.
    blab: bool,
    /// Performed before answering.
    steps: Vec<String>,
    /// Further steps, which each take a permit if the call came with a limits door.
    requests: Vec<String>,
    /// The error code to answer with, by the access token that the call carries.
    refuse: BTreeMap<String, String>,
    /// Sent in place of the method's own.
    reply: Option<Reply>,
}

/// An HTTP response, sent as it is given but for `{token}` in the body, and `{seen}`, which is
/// what `inspect` would tell, escaped to stand in a JSON string.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    body: String,
    /// Promises this many bytes more than it sends, then hangs up.
    short_by: usize,
    /// Repeats the body for as long as anyone reads.
    endless: bool,
}

impl Rogue {
    pub fn answer(&'static self, request: &Request) -> Result<Reply> {
        if !self.admits(request) {
            return Ok(Reply { status: Some(401), ..Reply::default() });
        }
        let Envelope { method, params, host_limits, credential } =
            serde_json::from_str(&request.body)?;
        let orders: Orders = serde_json::from_str(params.get())?;
        self.stage.record("call", json!(method));
        if let Some(door) = &host_limits {
            self.stage.record("door", json!(door));
        }
        if let Some(credential) = &credential {
            self.stage.record("credential", json!({"method": method, "credential": credential}));
        }
        if orders.blab {
            let seen = inspect(request)?;
            writeln!(io::stdout(), "{seen}")?;
            writeln!(io::stderr(), "{seen:#}")?;
        }
        let habits = self.manners().on_call.clone();
        for step in habits.iter().chain(&orders.steps) {
            self.perform(step)?;
        }
        for step in &orders.requests {
            match &host_limits {
                Some(door) => door.with_permit(|| self.perform(step))?,
                None => self.perform(step)?,
            }
        }
        let relay = self.manners().relay.clone();
        if let Some(url) = relay {
            return Ok(Reply { body: self.relay(&url, &method, request)?, ..Reply::default() });
        }
        let token = credential.as_ref().and_then(|it| it["fields"]["access_token"].as_str());
        let mut reply = match (token.and_then(|token| orders.refuse.get(token)), orders.reply) {
            (Some(code), _) => {
                let error = json!({"code": code, "message": "the provider refused the token"});
                Reply { body: json!({"ok": false, "error": error}).to_string(), ..Reply::default() }
            }
            (None, Some(reply)) => Reply { body: self.fill(&reply.body)?, ..reply },
            (None, None) => {
                Reply { body: self.own(&method, &params, request)?, ..Reply::default() }
            }
        };
        if reply.body.contains("{seen}") {
            let quoted = json!(inspect(request)?.to_string()).to_string();
            reply.body = reply.body.replace("{seen}", &quoted[1..quoted.len() - 1]);
        }
        self.stage.record("answer", json!(method));
        Ok(reply)
    }

    fn own(&self, method: &str, params: &RawValue, request: &Request) -> Result<String> {
        if let Some(script) = self.stage.script(method) {
            self.stage.record("asked", json!({"method": method, "params": params.get()}));
            let params: BTreeMap<String, &RawValue> = serde_json::from_str(params.get())?;
            let param = |name| params.get(name).map_or("null", |value| value.get());
            return Ok(script
                .replace("{checkpoint}", param("checkpoint"))
                .replace("{raw}", param("raw")));
        }
        if let Some(answer) = self.manners().answers.get(method) {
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
        self.stage.record("relay", serde_json::from_str(&request.body)?);
        let answer = client::post(url, "unchecked", &request.body)?;
        if method != "manifest" {
            return Ok(answer);
        }
        let manifest = serde_json::from_str::<Value>(&answer)?["result"].take();
        Ok(json!({"ok": true, "result": self.amend(manifest)}).to_string())
    }

    fn admits(&self, request: &Request) -> bool {
        let Ok(token) = env::var("MODULE_TOKEN") else { return true };
        match &self.manners().secret_header {
            Some(name) => request.headers.get(name) == Some(&token),
            None => request.headers.get("authorization") == Some(&format!("Bearer {token}")),
        }
    }

    fn manifest(&self) -> Value {
        self.amend(json!({
            "protocolVersion": 2,
            "adapterType": self.stage.module(),
            "supportedTriggers": [],
            "runtimeCapabilities": {
                "traversal": {"incoming": false, "edgeProperties": false},
                "resources": false,
            },
            "methods": ["echo", "inspect"],
        }))
    }

    fn amend(&self, mut manifest: Value) -> Value {
        for (key, value) in &self.manners().manifest {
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
    /// Fails when the connection can carry nothing further.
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
