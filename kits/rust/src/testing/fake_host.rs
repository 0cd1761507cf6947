//! A host in memory, which routes each request to one of its doors.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use lf_http::Reply;
use lf_protocol::code;
use lf_protocol::methods::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::activity::Activity;
use super::doors;
use super::outputs::Problem;
use crate::Result;
use crate::host::Host;

/// No request is sent to this address. Only a door's name, which follows it, is read.
pub(super) const DOORS_URL: &str = "http://host.invalid/api/public/adapter/test";

type Slot = Arc<dyn Fn(Value) -> serde_json::Result<Value> + Send + Sync>;

#[derive(Default)]
pub(super) struct FakeHost {
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub activity: Activity,
    /// Until it is set, the clock shows the system's time.
    pub time: Option<SystemTime>,
    pub may_use_models: bool,
    slots: BTreeMap<&'static str, Slot>,
}

impl FakeHost {
    pub fn fill_slot<M: Method>(
        &self,
        name: &'static str,
        answer: impl Fn(M) -> M::Output + Send + Sync + 'static,
    ) {
        let slot = move |params| serde_json::to_value(answer(serde_json::from_value(params)?));
        self.state.lock().slots.insert(name, Arc::new(slot));
    }

    fn answer(&self, door: &str, bytes: &[u8]) -> Result<(StatusCode, Value), Problem> {
        let body: Value = serde_json::from_slice(bytes)?;
        let mut state = self.state.lock();
        let answer = match door {
            "kv" => doors::kv(&mut state.activity, bytes)?,
            "emit" => doors::emit(&mut state.activity, &body)?,
            "wake" => doors::wake(&mut state.activity, &body)?,
            "limits" => doors::limits(&mut state.activity, &body),
            "plugins" => doors::plugins(&mut state.activity, &body),
            "models" if !state.may_use_models => return Err("declare `host_models`".into()),
            name => {
                let Some(slot) = state.slots.get(name).cloned() else {
                    let advice = format!("call `TestModule::fake_{name}`");
                    let empty = json!({"error": format!("{name}_slot_empty"), "message": advice});
                    return Ok((StatusCode::NOT_FOUND, empty));
                };
                // The test's own code may use the `TestModule`.
                drop(state);
                if name == "browser" { doors::browser(&body, &*slot)? } else { slot(body)? }
            }
        };
        Ok((StatusCode::OK, answer))
    }
}

impl Host for FakeHost {
    fn variable(&self, name: &str) -> Option<String> {
        match name {
            "LF_KV_URL" => Some(format!("{DOORS_URL}/kv")),
            "LF_BROWSER_URL" => Some(format!("{DOORS_URL}/browser")),
            _ => None,
        }
    }

    fn send(&self, request: Request<Full<Bytes>>) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            // As at a real door, other calls get a turn, so a test can find a race between them.
            tokio::task::yield_now().await;
            let (head, body) = request.into_parts();
            let door = head.uri.path().rsplit('/').next().unwrap_or_default();
            let body = body.collect().await?.to_bytes();
            let (status, answer) = self.answer(door, &body).unwrap_or_else(|problem| {
                let refusal = json!({"error": code::BAD_REQUEST, "message": problem.to_string()});
                (StatusCode::BAD_REQUEST, refusal)
            });
            Ok(Reply { status, headers: HeaderMap::new(), body: answer.to_string().into() })
        })
    }

    fn now(&self) -> SystemTime {
        self.state.lock().time.unwrap_or_else(SystemTime::now)
    }

    fn log(&self, line: String) {
        self.state.lock().activity.logs.push(line);
    }
}
