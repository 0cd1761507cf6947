//! What a call is answered with.
//!
//! Three params work with every method: `steps` are performed before answering; then `requests`,
//! which are steps that each take a permit if the call came with a limits door; and `reply` is a
//! [`Reply`] to send in place of the method's own.
//!
//! | Method | Result |
//! |---|---|
//! | `manifest` | An adapter's, changed by the `manifest` step |
//! | `echo` | The params, byte for byte |
//! | `inspect` | `{pid, cwd, env, connection, target, headers, envelope}` |
//! | any other | `null` |

use std::collections::BTreeMap;
use std::io::Write;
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Orders {
    steps: Vec<String>,
    requests: Vec<String>,
    reply: Option<Reply>,
}

/// An HTTP response, sent as it is given but for `{token}` in the body.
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
        let Envelope { method, params, host_limits } = serde_json::from_str(&request.body)?;
        let orders: Orders = serde_json::from_str(params.get())?;
        self.stage.record("call", json!(method));
        if let Some(door) = &host_limits {
            self.stage.record("door", json!(door));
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
        let result = match method.as_str() {
            "manifest" => self.manifest().to_string(),
            "echo" => params.get().to_owned(),
            "inspect" => inspect(request)?.to_string(),
            _ => "null".to_owned(),
        };
        self.stage.record("answer", json!(method));
        Ok(match orders.reply {
            Some(reply) => Reply { body: self.fill(&reply.body)?, ..reply },
            None => {
                Reply { body: format!(r#"{{"ok":true,"result":{result}}}"#), ..Reply::default() }
            }
        })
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
